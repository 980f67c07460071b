"""The CUDA back end. Only `installation` may be imported before CuPy is known to be there."""
