"""A strided sampler, and corpora for language models."""

from mxnet.gluon.contrib.data import sampler, text
from mxnet.gluon.contrib.data.sampler import *
from mxnet.gluon.contrib.data.text import *
