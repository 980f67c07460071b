"""Blocks that prepare and augment images.

Until `ToTensor`, an image has the layout (height, width, channels); after it, (channels, height, width). A size is one
number or (width, height). An interpolation is OpenCV's code: 0 nearest, 1 bilinear, 2 bicubic, 3 area, 4 Lanczos.
Transforms that are no hybrid blocks draw from Python's `random`, and the others from `mx.random`.
"""

from mxnet.gluon.data.vision.transforms.color import *
from mxnet.gluon.data.vision.transforms.geometry import *
from mxnet.gluon.data.vision.transforms.pipeline import *
