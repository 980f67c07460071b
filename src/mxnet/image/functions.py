"""Reading, resizing and cropping images of shape (height, width, channels). A size is (width, height)."""

import math
import random
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from glueball.backends.cpu.pool import require_room
from glueball.core.errors import require
from glueball.formats.files import Path
from glueball.ops.image import pixels
from glueball.runtime.state import state
from mxnet._frontend.imperative import apply
from mxnet.base import numeric_types
from mxnet.image._arrays import in_current_mode, like, pixels_of
from mxnet.ndarray import NDArray, decoding

__all__ = [
    "center_crop",
    "color_normalize",
    "copyMakeBorder",
    "fixed_crop",
    "imdecode",
    "imread",
    "imresize",
    "random_crop",
    "random_size_crop",
    "resize_short",
    "scale_down",
]

Size: TypeAlias = Sequence[int]
Box: TypeAlias = tuple[int, int, int, int]  # left, top, width, height

_CROP_ATTEMPTS = 10


def _get_interp_method(interp: int, sizes: Sequence[int] = ()) -> int:
    """GluonCV calls this."""
    return pixels.interpolation(interp, sizes)


def imread(filename: Path, flag: int = 1, to_rgb: bool = True, out: Any = None) -> Any:
    """`imdecode` of a file."""
    image = decoding._cvimread(filename, flag, to_rgb, out)
    return in_current_mode(image) if out is None else out


def imdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: Any = None) -> Any:
    """The uint8 pixels of an encoded image: gray if `flag` is 0, else RGB, or BGR without `to_rgb`.

    As in MXNet, an EXIF orientation is applied, unless the file is a PNG or a JPEG that starts as JFIF.
    """
    image = decoding._cvimdecode(buf, flag, to_rgb, out)
    return in_current_mode(image) if out is None else out


def imresize(src: Any, w: int, h: int, interp: int = 1, out: Any = None) -> Any:
    """The image at width `w` and height `h`.

    `interp` is 0 (nearest), 1 (bilinear), 2 (bicubic), 3 (area), 4 (Lanczos), 9 (area to shrink, bicubic to enlarge,
    else bilinear) or 10 (any of the first five at random).
    """
    if state.recorder is not None:
        method = pixels.interpolation(interp, (*src.shape[:2], h, w))
        return apply("_cvimresize", type(src), src, w=w, h=h, interp=method, out=out)
    require(w == int(w) and h == int(h), f"the width {w} and the height {h} must be whole numbers")
    image = pixels_of(src)
    require_room((max(int(h), 0), max(int(w), 0), *image.shape[2:]), image.dtype)
    return decoding.delivered(like(src, pixels.resized(image, int(w), int(h), interp)), out)


def copyMakeBorder(
    src: Any,
    top: int,
    bot: int,
    left: int,
    right: int,
    type: int = 0,
    value: float = 0,
    values: Any = (),
    out: Any = None,
) -> Any:
    """The image with a border of the given widths.

    `type` 0 fills it with `value`, or with `values` by channel; 1 repeats the edge; 2 mirrors, edge included; 3 wraps
    around; 4 mirrors about the edge.
    """
    fill = np.ravel(values).tolist() or [value]
    if state.recorder is not None:
        sides = {"top": top, "bot": bot, "left": left, "right": right}
        return apply("_cvcopyMakeBorder", src.__class__, src, **sides, type=type, values=fill, out=out)
    image = pixels_of(src)
    require_room((int(top + len(image) + bot), int(left + image.shape[1] + right), *image.shape[2:]), image.dtype)
    return decoding.delivered(like(src, pixels.bordered(image, (top, bot, left, right), type, fill)), out)


def scale_down(src_size: Size, size: Size) -> tuple[int, int]:
    """`size`, shrunk in proportion if it does not fit in `src_size`."""
    fitted: list[float] = list(size)
    for side in (1, 0):
        if fitted[side] > src_size[side]:
            fitted[1 - side] = fitted[1 - side] * src_size[side] / fitted[side]
            fitted[side] = src_size[side]
    return int(fitted[0]), int(fitted[1])


def resize_short(src: Any, size: int, interp: int = 2) -> Any:
    """The image scaled so that its shorter side is `size` long."""
    return imresize(src, *pixels.size_by_shorter_side(src.shape, size), interp)


def fixed_crop(src: Any, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2) -> Any:
    """The rectangle whose top left pixel is in column `x0` of row `y0`, resized to `size` if that is given."""
    overlaps = 0 <= x0 < src.shape[1] and 0 <= y0 < src.shape[0] and w > 0 and h > 0
    require(overlaps, f"a crop of width {w} and height {h} at x={x0}, y={y0} leaves an image of shape {src.shape}")
    part = src[y0 : y0 + h, x0 : x0 + w]
    return part if size is None or tuple(size) == part.shape[1::-1] else imresize(part, size[0], size[1], interp)


def centred_box(src_size: Size, size: Size) -> Box:
    """The middle of an image: `size`, or as much as fits in the same proportions."""
    width, height = (max(side, 1) for side in scale_down(src_size, size))
    return (src_size[0] - width) // 2, (src_size[1] - height) // 2, width, height


def box_anywhere(src_size: Size, size: Size) -> Box:
    """`centred_box`, at a random place."""
    _, _, width, height = centred_box(src_size, size)
    return random.randint(0, src_size[0] - width), random.randint(0, src_size[1] - height), width, height


def random_size_box(src_size: Size, size: Size, area: Any, log_ratio: Sequence[float]) -> Box:
    """The box that `random_size_crop` cuts out."""
    least, most = (area, 1.0) if isinstance(area, numeric_types) else area
    columns, rows = src_size
    for _ in range(_CROP_ATTEMPTS):
        count = random.uniform(float(least), float(most)) * (rows * columns)
        aspect = math.exp(random.uniform(*log_ratio))
        width, height = round(math.sqrt(count * aspect)), round(math.sqrt(count / aspect))
        if 0 < width <= columns and 0 < height <= rows:
            return box_anywhere(src_size, (width, height))
    return centred_box(src_size, size)


def random_crop(src: Any, size: Size, interp: int = 2) -> tuple[Any, Box]:
    """A crop of `size` from anywhere, and its (x, y, width, height). A smaller image gives one that is enlarged."""
    box = box_anywhere(src.shape[1::-1], size)
    return fixed_crop(src, *box, size, interp), box


def center_crop(src: Any, size: Size, interp: int = 2) -> tuple[Any, Box]:
    """A crop of `size` from the middle, and its (x, y, width, height). A smaller image gives one that is enlarged."""
    box = centred_box(src.shape[1::-1], size)
    return fixed_crop(src, *box, size, interp), box


def chosen_area(area: Any, others: dict[str, Any]) -> Any:
    """`area`, or the `min_area` of older programs."""
    if unknown := others.keys() - {"min_area"}:
        raise TypeError(f"there are no arguments {sorted(unknown)}")
    if others:
        warnings.warn("min_area is now called area", DeprecationWarning, stacklevel=3)
    return others.get("min_area", area)


def random_size_crop(
    src: Any, size: Size, area: Any, ratio: Sequence[float], interp: int = 2, **kwargs: Any
) -> tuple[Any, Box]:
    """A random crop resized to `size`, and its (x, y, width, height); `center_crop` if ten attempts do not fit.

    `area` is the least share of the image, or a range. `ratio` is the range of width / height.
    """
    box = random_size_box(src.shape[1::-1], size, chosen_area(area, kwargs), [math.log(bound) for bound in ratio])
    return fixed_crop(src, *box, size, interp), box


def _operand(src: Any, values: Any) -> Any:
    if not isinstance(src, NDArray) or isinstance(values, numeric_types):
        return values
    if isinstance(values, NDArray) and (values.dtype, values.context) == (src.dtype, src.context):
        return values if type(values) is type(src) else type(src)._alias_of(values)
    return type(src)._from_values(np.asarray(values), src._spec.dtype, src._spec.device)


def color_normalize(src: Any, mean: Any, std: Any = None) -> Any:
    """Subtract `mean` from `src` and divide it by `std`, in place, and return it. Either may be None."""
    if isinstance(src, (NDArray, np.ndarray)):
        require(np.dtype(src.dtype).kind == "f", f"normalizing needs a float image, not {np.dtype(src.dtype)}")
    if mean is not None:
        src -= _operand(src, mean)
    if std is not None:
        src /= _operand(src, std)
    return src
