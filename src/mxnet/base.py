"""The error type and the type groups that MXNet programs import."""

import numpy as np

from glueball.core.errors import MXNetError

__all__ = ["MXNetError", "integer_types", "mx_real_t", "numeric_types", "string_types"]

string_types = (str,)
integer_types = (int, np.integer)
numeric_types = (float, int, np.generic)
mx_real_t = np.float32
