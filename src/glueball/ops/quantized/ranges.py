"""Between real numbers and integers. A quantized array travels with the two ends of the range that it covers.

The integer 0 always stands for 0, and the dtype's largest for the end that is further from it.
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import DType, float32, int8, int32, uint8
from glueball.core.errors import require
from glueball.core.extents import Shape, agree
from glueball.core.primitives.rounding import rounded
from glueball.core.tensor import Tensor
from glueball.ops.nn.checks import real
from glueball.ops.record import operator

BYTES = (int8, uint8)
WITH_RANGE = ("output", "min_output", "max_output")
OutType = Literal["auto", "int8", "uint8"]
Range = tuple[Tensor, Tensor]


class Quantized(NamedTuple):
    data: Tensor
    low: Tensor
    high: Tensor

    @property
    def step(self) -> Tensor:
        """What the integer 1 stands for."""
        return reach_of(self.low, self.high) / float(np.iinfo(self.data.dtype).max)

    @property
    def values(self) -> Tensor:
        return p.cast(self.data, float32) * self.step

    @property
    def outputs(self) -> list[Tensor]:
        return [self.data, p.reshape(self.low, (1,)), p.reshape(self.high, (1,))]


def one_number(end: Tensor) -> Tensor:
    agree(end.size, 1, "each end of a range must be one number")
    return p.stop_gradient(p.cast(p.reshape(end, ()), float32))


def given(data: Tensor, low: Tensor, high: Tensor, dtypes: tuple[DType, ...] = BYTES) -> Quantized:
    require(data.dtype in dtypes, f"quantized data must be {' or '.join(map(str, dtypes))}, not {data.dtype}")
    return Quantized(data, one_number(low), one_number(high))


def reach_of(low: Tensor, high: Tensor) -> Tensor:
    return p.maximum(p.absolute(low), p.absolute(high))


def calibrated(low: float | None, high: float | None) -> Range | None:
    require((low is None) == (high is None), "min_calib_range and max_calib_range go together")
    return None if low is None or high is None else (p.constant(low, float32), p.constant(high, float32))


def range_of(x: Tensor) -> Range:
    require(x.size != 0, "an empty array has no range")
    return one_number(p.reduce_min(x, range(x.ndim))), one_number(p.reduce_max(x, range(x.ndim)))


def quantized(x: Tensor, low: Tensor, high: Tensor, dtype: DType) -> Quantized:
    reach = reach_of(low, high)
    data = rounded(x * p.where(reach > 0, float(np.iinfo(dtype).max) / reach, 0), dtype)
    return Quantized(data, low, high) if dtype == uint8 else Quantized(data, -reach, reach)


def range_rules(*ends: str) -> dict[str, Any]:
    """For a record whose inputs of these names are ends of ranges."""

    def sizes(at: Any, *shapes: Shape | None) -> dict[str, Shape]:
        return dict.fromkeys(ends, (1,))

    return {"sizes": sizes, "dtypes": lambda at, first: dict.fromkeys(ends, float32), "precision": "own"}


def _floats(data: Tensor) -> Tensor:
    return p.cast(real(data), float32)


def _chosen(out_type: OutType, low: float | None) -> DType:
    return uint8 if out_type == "uint8" or (out_type == "auto" and low is not None and low >= 0) else int8


@operator("_contrib_quantize", outputs=3, **range_rules("min_range", "max_range"))
def quantize(
    data: Tensor, min_range: Tensor, max_range: Tensor, *, out_type: Literal["int8", "uint8"] = "uint8"
) -> list[Tensor]:
    """The data as bytes that cover this range, and the range that they do cover. What lies outside is clipped."""
    return quantized(_floats(data), one_number(min_range), one_number(max_range), np.dtype(out_type)).outputs


@operator("_contrib_quantize_v2", outputs=3)
def quantize_v2(
    data: Tensor,
    *,
    out_type: OutType = "int8",
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> list[Tensor]:
    """`quantize` for the calibrated range, or else the data's own. Bytes pass as they are.

    "auto" is uint8 if the calibrated range has no negative part, and else int8.
    """
    ends = calibrated(min_calib_range, max_calib_range)
    if data.dtype in BYTES:
        whole = calibrated(*((0, 255) if data.dtype == uint8 else (-127, 127)))
        return Quantized(data, *(ends or whole or ())).outputs
    x = _floats(data)
    return quantized(x, *(ends or range_of(x)), _chosen(out_type, min_calib_range)).outputs


@operator("_contrib_quantize_asym", outputs=("output", "scale", "shift"))
def quantize_asym(
    data: Tensor, *, min_calib_range: float | None = None, max_calib_range: float | None = None
) -> list[Tensor]:
    """`data * scale + shift` as uint8, where the calibrated range, or else the data's own, goes to 0 … 255."""
    if data.dtype in BYTES:
        scale, shift = p.constant(1, float32), p.constant(128 * (data.dtype == int8), float32)
        x = p.cast(data, float32)
    else:
        x = _floats(data)
        low, high = calibrated(min_calib_range, max_calib_range) or range_of(x)
        scale = p.where(high > low, 255 / (high - low), 1)
        shift = 255 - high * scale
    return [rounded(p.floor(x * scale + shift + 0.5), uint8), p.reshape(scale, (1,)), p.reshape(shift, (1,))]


@operator("_contrib_dequantize", **range_rules("min_range", "max_range"))
def dequantize(
    data: Tensor, min_range: Tensor, max_range: Tensor, *, out_type: Literal["float32"] = "float32"
) -> Tensor:
    """The real numbers that quantized data stands for."""
    return given(data, min_range, max_range, (*BYTES, int32)).values


@operator("_contrib_requantize", outputs=3, **range_rules("min_range", "max_range"))
def requantize(
    data: Tensor,
    min_range: Tensor,
    max_range: Tensor,
    *,
    out_type: OutType = "int8",
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> list[Tensor]:
    """Quantized int32 as bytes that cover the calibrated range, or else the range of its values."""
    x = given(data, min_range, max_range, (int32,)).values
    reach = reach_of(*(calibrated(min_calib_range, max_calib_range) or range_of(x)))
    return quantized(x, -reach, reach, _chosen(out_type, min_calib_range)).outputs
