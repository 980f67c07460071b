"""What the tests of the CUDA back end share."""
