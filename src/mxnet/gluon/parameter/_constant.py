"""Parameters that keep one value."""

import warnings
from typing import Any

from glueball.runtime.recorder import untracked
from mxnet import ndarray
from mxnet.gluon._shared import makes_numpy
from mxnet.gluon.parameter._parameter import Parameter
from mxnet.ndarray import NDArray


class _CopyOf:
    """The initializer of a constant."""

    def __init__(self, value: NDArray) -> None:
        self.value = value

    def __call__(self, _: str, array: NDArray) -> None:
        self.value.as_nd_ndarray().astype(array.dtype, copy=False).copyto(array.as_nd_ndarray())


class Constant(Parameter):
    """A parameter that keeps `value`, and gets no gradient. Gluon 2's `Constant(value)` leaves out the name."""

    _kind = "Constant"

    def __init__(self, name: Any = "const", value: Any = None) -> None:
        if value is None:
            if isinstance(name, str):
                raise TypeError(f"Constant {name!r} needs a value")
            name, value = "const", name
        with untracked():
            self.value = value if isinstance(value, NDArray) else ndarray.array(value)
            if makes_numpy() and self.value.stype == "default":
                self.value = self.value.as_np_ndarray()
        super().__init__(name, "null", self.value.shape, self.value.dtype, init=_CopyOf(self.value))

    @property
    def grad_req(self) -> str:
        return "null"

    @grad_req.setter
    def grad_req(self, req: str) -> None:
        if req != "null":
            warnings.warn(f"Constant {self.name!r} gets no gradient, so its grad_req stays 'null'", stacklevel=2)
