"""ONNX models. The `onnx` package is optional, and is loaded on first use."""
