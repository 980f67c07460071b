"""Training and running Symbols."""

from mxnet.module.base_module import BaseModule
from mxnet.module.bucketing_module import BucketingModule
from mxnet.module.module import Module
from mxnet.module.python_module import PythonLossModule, PythonModule
from mxnet.module.sequential_module import SequentialModule

__all__ = ["BaseModule", "BucketingModule", "Module", "PythonLossModule", "PythonModule", "SequentialModule"]
