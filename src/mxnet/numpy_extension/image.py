"""Operators on images, for `mx.np` arrays."""

from mxnet.numpy._mirror import populate

__all__ = populate(globals(), "_npx__image_")
