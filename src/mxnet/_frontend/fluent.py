"""Methods that NDArray and Symbol share: `x.sum(axis=1)` is the operator `sum` applied to `x`."""

from collections.abc import Callable
from typing import Any

from glueball.ops import OPERATORS

FLUENT_OPERATORS = """
abs arccos arccosh arcsin arcsinh arctan arctanh argmax argmax_channel argmin argsort broadcast_axes broadcast_like
broadcast_to cbrt ceil clip cos cosh degrees depth_to_space diag exp expand_dims expm1 fix flatten flip floor log
log10 log1p log2 log_softmax max mean min nanprod nansum norm one_hot ones_like pad pick prod radians rcbrt reciprocal
relu repeat reshape reshape_like rint round rsqrt shape_array sigmoid sign sin sinh size_array slice slice_axis
slice_like softmax softmin sort space_to_depth split split_v2 sqrt square squeeze sum swapaxes take tan tanh tile topk
transpose trunc zeros_like
""".split()  # noqa: SIM905


def add_fluent_methods(cls: type, namespace: Callable[[], Any]) -> None:
    """Give `cls` the methods that it does not define itself. They call the functions of `namespace()`."""

    def method_for(name: str) -> Callable[..., Any]:
        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            return getattr(namespace(), name)(self, *args, **kwargs)

        method.__name__, method.__qualname__ = name, f"{cls.__name__}.{name}"
        method.__doc__ = OPERATORS[name].body.__doc__ if name in OPERATORS else None
        return method

    for name in FLUENT_OPERATORS:
        if name not in vars(cls):
            setattr(cls, name, method_for(name))
