"""The operators behind `mx.np`, which follow NumPy in shapes and MXNet 1.9.1 in dtypes."""
