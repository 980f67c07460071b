"""The commands that work on saved models. They import `mxnet` only when they run, so `doctor` works without it."""
