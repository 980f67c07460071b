"""Counting tokens, numbering them, and giving them vectors."""

from mxnet.contrib.text import embedding, utils, vocab
