"""Generated kernels: the loop IR as CUDA C, compiled by NVRTC."""
