"""MXNet's operators. Importing this package registers every module in it."""

import importlib
import pkgutil

from glueball.ops.record import OPERATORS, Attributes, Operator, find_operator
from glueball.ops.tensor.sparse import add_sparse_aliases

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
add_sparse_aliases()
