"""Data sets, the samplers that order them, and the loader that makes batches of them."""

from mxnet.gluon._promoted import promoted as _promoted
from mxnet.gluon.data import batchify, dataloader, dataset, sampler, vision
from mxnet.gluon.data.dataloader import *
from mxnet.gluon.data.dataset import *
from mxnet.gluon.data.sampler import *

__getattr__ = _promoted(__name__)
