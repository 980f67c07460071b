"""Operators on images, for `mx.np` arrays."""

from mxnet.numpy._mirror import populate
from mxnet.util import is_np_array  # noqa: F401 (MXNet has it here too)

__all__ = populate(globals(), "_npx__image_")
