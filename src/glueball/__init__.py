"""The engine under `mxnet`."""
