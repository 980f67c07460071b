"""Where ONNX support lived before `mx.onnx`."""

from mxnet.onnx import export_model
from mxnet.onnx import export_model as export_model_
