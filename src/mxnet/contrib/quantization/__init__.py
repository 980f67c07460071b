"""Quantizing a trained float32 model, so that its convolutions and dense layers run in 8-bit integers."""

from mxnet.contrib.quantization._calibration import combine_histogram
from mxnet.contrib.quantization._gluon import quantize_net, quantize_net_v2
from mxnet.contrib.quantization._symbols import calib_graph, quantize_graph, quantize_model, quantize_model_mkldnn
