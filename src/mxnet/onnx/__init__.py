"""ONNX models. This needs the extra `glueball[onnx]`."""

from mxnet.onnx.mx2onnx import export_model, get_operator_support
