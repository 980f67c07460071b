"""ONNX models. This needs the extra `glueball[onnx]`."""

from mxnet.onnx.mx2onnx import export_model, get_operator_support
from mxnet.onnx.onnx2mx import get_model_metadata, import_model, import_to_gluon
