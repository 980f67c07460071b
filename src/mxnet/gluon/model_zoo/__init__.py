"""Well-known networks, with the parameter names under which their weights were published."""

from mxnet.gluon.model_zoo import model_store, vision
