"""Operators over many weights at once. Their inputs come in groups: a weight, its gradient, its states."""

from collections.abc import Callable, Sequence
from typing import Any

from glueball.core import primitives as p
from glueball.core.dtypes import boolean, float32
from glueball.core.errors import require
from glueball.core.extents import agree, agree_shapes
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Floats, Ints, Scalar
from glueball.ops.optimizers import formulas
from glueball.ops.optimizers.single import limit, only_element
from glueball.ops.record import Updated, operator


class _Groups:
    """The layout of an operator's inputs. `count` is the attribute that says how many groups there are."""

    def __init__(self, *states: str, master: bool, count: str = "num_weights", trailing: Sequence[str] = ()) -> None:
        self.states = (*states, "weight32") if master else states
        self.master, self.count, self.trailing = master, count, trailing

    def _names(self, members: Sequence[str], at: Any) -> list[str]:
        return [f"{member}_{index}" for index in range(getattr(at, self.count)) for member in members]

    def operator(self, name: str) -> Callable[[Any], Any]:
        return operator(
            name,
            inputs=lambda at: [*self._names(("weight", "grad", *self.states), at), *self.trailing],
            outputs=lambda at: getattr(at, self.count),
            mutates=lambda at: self._names(self.states, at),
        )

    def update(
        self, formula: formulas.Formula, data: Sequence[Tensor], each: dict[str, Sequence[Any]], **shared: Any
    ) -> Updated:
        width = 2 + len(self.states)
        count = (len(data) - len(self.trailing)) // width
        for name, values in each.items():
            require(len(values) == count, f"{count} weights need as many values of {name}, not {len(values)}")
        weights: list[Tensor] = []
        changes: dict[int, Tensor] = {}
        for index in range(count):
            weight, grad, *states = data[index * width : (index + 1) * width]
            own = {name: values[index] for name, values in each.items()}
            stepped = formulas.step(formula, weight, grad, states, self.master, **own, **shared)
            weights.append(stepped.weight)
            changes.update(enumerate(stepped.states, index * width + 2))
        return Updated(weights, changes)


def _elements(vector: Tensor, count: int, name: str) -> list[Tensor]:
    agree(vector.size, count, f"{name} must hold one number for each weight")
    elements = [p.reshape(part, ()) for part in p.split(p.reshape(vector, (count,)), [1] * count, 0)]
    for element in elements:
        element.weak = True
    return elements


def _register_sgd(prefix: str, master: bool) -> None:
    plain, heavy = _Groups(master=master), _Groups("mom", master=master)

    @plain.operator(f"{prefix}_sgd_update")
    def sgd(
        *data: Tensor, lrs: Floats, wds: Floats, rescale_grad: Scalar = 1.0, clip_gradient: float = -1.0,
        num_weights: int = 1,
    ) -> Updated:  # fmt: skip
        """`sgd_update` for several weights. In the `mp` form, each group ends with the weight's float32 copy."""
        return plain.update(formulas.sgd, data, {"lr": lrs, "wd": wds}, rescale=rescale_grad, clip=limit(clip_gradient))

    @heavy.operator(f"{prefix}_sgd_mom_update")
    def sgd_mom(
        *data: Tensor, lrs: Floats, wds: Floats, momentum: Scalar = 0.0, rescale_grad: Scalar = 1.0,
        clip_gradient: float = -1.0, num_weights: int = 1,
    ) -> Updated:  # fmt: skip
        """`sgd_mom_update` for several weights. In the `mp` form, each group ends with the weight's float32 copy."""
        shared = {"momentum": momentum, "rescale": rescale_grad, "clip": limit(clip_gradient)}
        return heavy.update(formulas.sgd, data, {"lr": lrs, "wd": wds}, **shared)


def _register_preloaded_sgd(prefix: str, master: bool) -> None:
    plain, heavy = (_Groups(*states, master=master, trailing=("lrs", "wds")) for states in ((), ("mom",)))

    def rates(data: Sequence[Tensor], count: int) -> dict[str, Sequence[Tensor]]:
        return {"lr": _elements(data[-2], count, "lrs"), "wd": _elements(data[-1], count, "wds")}

    @plain.operator(f"preloaded_{prefix}_sgd_update")
    def sgd(*data: Tensor, rescale_grad: Scalar = 1.0, clip_gradient: float = -1.0, num_weights: int = 1) -> Updated:
        """SGD for several weights, with the learning rates and the weight decays as the last two inputs."""
        shared = {"rescale": rescale_grad, "clip": limit(clip_gradient)}
        return plain.update(formulas.sgd, data, rates(data, num_weights), **shared)

    @heavy.operator(f"preloaded_{prefix}_sgd_mom_update")
    def sgd_mom(
        *data: Tensor, momentum: Scalar = 0.0, rescale_grad: Scalar = 1.0, clip_gradient: float = -1.0,
        num_weights: int = 1,
    ) -> Updated:  # fmt: skip
        """SGD with momentum for several weights, with the learning rates and weight decays as the last two inputs."""
        shared = {"momentum": momentum, "rescale": rescale_grad, "clip": limit(clip_gradient)}
        return heavy.update(formulas.sgd, data, rates(data, num_weights), **shared)


def _register_adaptive(prefix: str, master: bool) -> None:
    decayed = _Groups("mean", "var", master=master, trailing=("rescale_grad",))
    layered = _Groups("mean", "var", master=master, count="num_tensors")

    @decayed.operator(f"_{prefix}_adamw_update")
    def adamw(
        *data: Tensor, lrs: Floats, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, wds: Floats,
        etas: Floats, clip_gradient: float = -1.0, num_weights: int = 1,
    ) -> Updated:  # fmt: skip
        """`adamw_update` for several weights. The last input is `rescale_grad`."""
        return decayed.update(
            formulas.adamw, data, {"lr": lrs, "wd": wds, "eta": etas}, beta1=beta1, beta2=beta2, eps=epsilon,
            rescale=only_element(data[-1], "rescale_grad"), clip=limit(clip_gradient),
        )  # fmt: skip

    @layered.operator(f"_{prefix}_lamb_update")
    def lamb(
        *data: Tensor, learning_rates: Floats, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-6,
        wds: Floats, rescale_grad: Scalar = 1.0, lower_bound: float = -1.0, upper_bound: float = -1.0,
        clip_gradient: float = -1.0, bias_correction: bool = True, step_count: Ints, num_tensors: int = 1,
    ) -> Updated:  # fmt: skip
        """Both phases of LAMB for several weights."""
        return layered.update(
            formulas.lamb, data, {"lr": learning_rates, "wd": wds, "t": step_count}, beta1=beta1, beta2=beta2,
            eps=epsilon, rescale=rescale_grad, clip=limit(clip_gradient), lower=limit(lower_bound),
            upper=limit(upper_bound), bias_correction=bias_correction,
        )  # fmt: skip


for _register in (_register_sgd, _register_preloaded_sgd, _register_adaptive):
    _register("multi", master=False)
    _register("multi_mp", master=True)


def _arrays(at: Any) -> list[str]:
    return [f"array_{index}" for index in range(at.num_arrays)]


@operator("multi_sum_sq", inputs=_arrays)
def multi_sum_sq(*data: Tensor, num_arrays: int) -> Tensor:
    """The sum of the squares of each array, as one float32 vector."""
    require(data, "there must be at least one array")
    return p.concatenate([p.reshape(p.cast(p.reduce_sum(x * x), float32), (1,)) for x in map(p.widen, data)], 0)


@operator("multi_lars", same_shape=True)
def multi_lars(
    lrs: Tensor, weights_sum_sq: Tensor, grads_sum_sq: Tensor, wds: Tensor, *, eta: float, eps: float,
    rescale_grad: Scalar = 1.0,
) -> Tensor:  # fmt: skip
    """Each learning rate times its layer's trust ratio. A layer whose weight or gradient is 0 keeps its rate."""
    for other in (weights_sum_sq, grads_sum_sq, wds):
        agree_shapes(other.shape, lrs.shape, "all inputs must have one shape")
    size, slope = p.sqrt(weights_sum_sq), p.sqrt(grads_sum_sq)
    return p.where((size > 0) & (slope > 0), lrs * eta * size / (slope * rescale_grad + wds * size + eps), lrs)


@operator("multi_all_finite", inputs=_arrays)
def multi_all_finite(*data: Tensor, num_arrays: int = 1, init_output: bool = True) -> Tensor:
    """[1] if no array holds NaN or an infinity, else [0]. With `init_output=False`, a 0 already in `out` stays."""
    require(init_output, "init_output=False needs an imperative call with out=")
    verdict = p.constant(True, boolean)
    for x in data:
        verdict = verdict & p.reduce_min(p.equal(x * 0, 0))
    return p.reshape(p.cast(verdict, float32), (1,))


@operator("all_finite")
def all_finite(data: Tensor, *, init_output: bool = True) -> Tensor:
    """`multi_all_finite` for one array."""
    return multi_all_finite(data, init_output=init_output)


@operator("reset_arrays", inputs=_arrays, outputs=0, mutates=_arrays)
def reset_arrays(*data: Tensor, num_arrays: int) -> Updated:
    """Set every array to zero, in place."""
    return Updated([], dict(enumerate(map(p.zeros_like, data))))
