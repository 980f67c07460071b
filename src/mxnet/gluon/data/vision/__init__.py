"""Data tools for images."""

from mxnet.gluon.data.vision import transforms
