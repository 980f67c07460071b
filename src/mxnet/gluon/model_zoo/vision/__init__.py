"""Image classifiers.

Each has `features` and `output` blocks. The published weights expect RGB images in NCHW layout, 224 pixels a side (299
for Inception), scaled to [0, 1] and normalized with mean (0.485, 0.456, 0.406) and deviation (0.229, 0.224, 0.225).
"""

from typing import Any

from mxnet.gluon.block import HybridBlock
from mxnet.gluon.model_zoo.vision import _parts
from mxnet.gluon.model_zoo.vision.alexnet import *
from mxnet.gluon.model_zoo.vision.densenet import *
from mxnet.gluon.model_zoo.vision.inception import *
from mxnet.gluon.model_zoo.vision.mobilenet import *
from mxnet.gluon.model_zoo.vision.resnet import *
from mxnet.gluon.model_zoo.vision.squeezenet import *
from mxnet.gluon.model_zoo.vision.vgg import *


def get_model(name: str, **kwargs: Any) -> HybridBlock:
    """A network by its name, such as "resnet50_v1" or "mobilenetv2_1.0".

    `classes` sets the number of outputs. `pretrained=True` loads published weights from `root` onto `ctx`.
    """
    return _parts.look_up(_parts.MODELS, name.lower(), "the model")(**kwargs)
