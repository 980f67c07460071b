"""The operators behind `mx.image.imresize` and `copyMakeBorder`."""

import functools

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Floats
from glueball.ops.image import geometry, pixels
from glueball.ops.record import operator


def _require_image(src: Tensor) -> None:
    require(len(src.shape) == 3, f"an image has the shape (height, width, channels), not {src.shape}")


@operator("_cvimresize", "_npi_cvimresize")
def imresize(src: Tensor, *, w: int, h: int, interp: int = 1) -> Tensor:
    """One image at width `w` and height `h`. `interp` is as for `image.resize`."""
    _require_image(src)
    return geometry.resize(src, size=(w, h), interp=interp)


@operator("_cvcopyMakeBorder")
def copy_make_border(
    src: Tensor, *, top: int, bot: int, left: int, right: int, type: int = 0, value: float = 0, values: Floats = ()
) -> Tensor:
    """One image with a border of the given widths. No gradient passes.

    `type` 0 fills it with `value`, or with `values` by channel; 1 repeats the edge; 2 mirrors, edge included; 3 wraps
    around; 4 mirrors about the edge.
    """
    _require_image(src)
    widths = (top, bot, left, right)
    require(min(widths) >= 0, f"the widths of a border cannot be negative, as in {widths}")
    require(type == 0 or 0 not in src.shape[:2], "an empty image has no edge to continue")
    shape = (src.shape[0] + top + bot, src.shape[1] + left + right, src.shape[2])
    function = functools.partial(pixels.bordered, widths=widths, kind=type, fill=values or (value,))
    [result] = p.host_call(function, [src], [(shape, src.dtype)])
    return result
