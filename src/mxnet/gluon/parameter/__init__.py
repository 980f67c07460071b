"""Parameters, and dictionaries of them."""

from mxnet.gluon._shared import publish
from mxnet.gluon.parameter._constant import Constant, _CopyOf
from mxnet.gluon.parameter._dictionary import ParameterDict
from mxnet.gluon.parameter._parameter import DeferredInitializationError, Parameter
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

__all__ = ["Constant", "DeferredInitializationError", "Parameter", "ParameterDict", "tensor_types"]

tensor_types = (Symbol, NDArray)

publish(__name__, Constant, DeferredInitializationError, Parameter, ParameterDict, _CopyOf)
