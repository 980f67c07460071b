"""Where ONNX support lived before `mx.onnx`."""

from mxnet.onnx import export_model, get_model_metadata, import_model, import_to_gluon
from mxnet.onnx import export_model as export_model_
from mxnet.onnx import get_model_metadata as get_model_metadata_
from mxnet.onnx import import_model as import_model_
from mxnet.onnx import import_to_gluon as import_to_gluon_
