"""The files that MXNet users have: parameters, symbol JSON, RecordIO, tables and images; ONNX and safetensors."""

from glueball.formats import embedded_graph  # registers its operator
