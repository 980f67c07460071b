"""oneDNN 3 through its C API: convolution, pooling and matrix products in float32."""
