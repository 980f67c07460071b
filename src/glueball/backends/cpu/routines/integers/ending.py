"""What the integer routines share: nodes that end in a layer's results, which have their channels last."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from glueball.backends.cpu.routines.integers.ending_code import Form
from glueball.backends.cpu.routines.routine import Routine
from glueball.backends.cpu.routines.tables import address, region
from glueball.compiler.epilogue import Epilogue
from glueball.compiler.plan import LibraryLaunch, View
from glueball.compiler.strides import Order, Strides, channels_last, dense_strides, row_major
from glueball.core import primitives as p
from glueball.core.dtypes import DType, float32, int32
from glueball.core.extents import Shape
from glueball.core.primitives.rounding import limits_of
from glueball.core.tensor import Origin, Primitive, Tensor, Type

FACTORS = 3  # the first inputs: the data, the weights' panels, and the number of passes over those
_EXTRAS = ("shifts", "scale_and_bias", "residual")  # the further ones, where the finish has them

# Only routines run it. Its results are those of `Finish`.
_CONVOLUTION = Primitive("int8_convolution", lambda *inputs, types, **params: types, None)


class Finish(NamedTuple):
    """What follows the sums. It gives int32, or else floats and perhaps bytes too."""

    shifts: Tensor | None = None
    scale_and_bias: Tensor | None = None
    residual: Tensor | None = None
    relu: bool = False
    byte_dtype: DType | None = None
    multiplier: float = 1
    origins: tuple[Origin | None, ...] = ()  # of the nodes that it stands for


class Ending(NamedTuple):
    """A `Finish`, as the code of a launch takes it."""

    form: Form
    words: list[int]  # for the call's table
    result: View  # any: they differ in dtype only
    residual: View  # the result, if there is none


def _entries(views: Sequence[View | None], multiplier: float = 1) -> list[int]:
    places = (address(view) if view else (0, 0) for view in views)
    return [*(word for place in places for word in place), *struct.unpack("q", struct.pack("f4x", multiplier))]


def plain_ending(sums: View) -> Ending:
    return Ending(Form(), _entries([None, None, None, None, sums, None]), sums, sums)


def ending_of(launch: LibraryLaunch) -> Ending:
    """Of the results, only those that something reads are in the launch."""
    params, results = launch.node.params, launch.writes[:-1]
    given = dict(zip(params["extras"], launch.reads[FACTORS:]))
    shifts, both, residual = map(given.get, _EXTRAS)
    wide, narrow = (next((x for x in results if x.dtype.itemsize == size), None) for size in (4, 1))
    limits = limits_of(narrow.dtype) if narrow else None
    form = Form(bool(shifts), bool(both), bool(residual), params["relu"], bool(wide), limits)
    views = [shifts, both, both and region(both, 0, range(1, 2)), residual, wide, narrow]
    return Ending(form, _entries(views, params["multiplier"]), results[0], residual or results[0])


class IntegerRoutine(Routine):
    def results(self, factors: Sequence[Tensor], finish: Finish, shape: Shape, **params: Any) -> list[Tensor]:
        """`shape` has its channels first, as the results do. It covers whole panels and tiles, so may be too large."""
        batch, filters, *space = shape
        stored, extras = (batch, *space, filters), {}
        for name, x in zip(_EXTRAS, finish):
            if isinstance(x, Tensor):
                x, extents = (p.move_axis(x, 1, -1), stored) if name == "residual" else (x, (*x.shape[:-1], filters))
                extras[name] = p.pad(x, [(0, wanted - extent) for wanted, extent in zip(extents, x.shape)])
        dtypes = [int32 if finish.scale_and_bias is None else float32, finish.byte_dtype]
        types = tuple(Type(stored, dtype) for dtype in dtypes if dtype is not None)
        params |= {"extras": tuple(extras), "relu": finish.relu, "multiplier": finish.multiplier}
        params["epilogue"] = Epilogue(origins=finish.origins)  # for reports to name them
        results = _CONVOLUTION.bind_several(*factors, *extras.values(), types=types, routine=self, **params)
        return [p.move_axis(result, -1, 1) for result in results]

    def operand_order(self, node: Tensor, position: int, strides: Strides) -> Order | None:
        shape = node.inputs[position].shape
        if position >= FACTORS:
            return None if strides[-1] == 1 else row_major(len(shape))
        order = (row_major if position else channels_last)(len(shape))
        return None if strides == dense_strides(shape, order) else order
