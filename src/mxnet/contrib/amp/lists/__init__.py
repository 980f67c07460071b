"""The operators of each class of precision, as lists that a program may edit before it calls `amp.init`."""

from mxnet.contrib.amp.lists import symbol_bf16, symbol_fp16
