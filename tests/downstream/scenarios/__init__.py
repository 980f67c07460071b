"""Each file runs unchanged on Glueball and on the real MXNet, so none imports `glueball` or pytest."""
