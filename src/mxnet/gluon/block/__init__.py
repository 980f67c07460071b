"""Blocks: the nodes of a network's tree."""

from mxnet.gluon._shared import publish
from mxnet.gluon.block._base import Block
from mxnet.gluon.block._hybrid import HybridBlock
from mxnet.gluon.block._naming import _BlockScope
from mxnet.gluon.block._nesting import _flatten, _regroup
from mxnet.gluon.block._symbol_block import SymbolBlock
from mxnet.gluon.block._trace import OperatorHook
from mxnet.gluon.parameter import DeferredInitializationError, Parameter, ParameterDict

__all__ = ["Block", "HybridBlock", "SymbolBlock"]

publish(__name__, Block, HybridBlock, SymbolBlock, OperatorHook)
