"""The image data sets, under the module name that programs import them from."""

from mxnet.gluon.data.vision.image_files import *  # noqa: F403
