"""A training loop for Gluon, which event handlers extend."""

from mxnet.gluon.contrib.estimator import batch_processor, estimator, event_handler
from mxnet.gluon.contrib.estimator.batch_processor import *
from mxnet.gluon.contrib.estimator.estimator import *
from mxnet.gluon.contrib.estimator.event_handler import *
