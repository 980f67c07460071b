"""cuBLAS and cuDNN, through their C interfaces: CuPy has no cuDNN, and refuses to call cuBLAS inside a graph."""
