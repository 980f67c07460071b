"""Data tools for images."""

from mxnet.gluon.data.vision import datasets, transforms
from mxnet.gluon.data.vision.datasets import *
