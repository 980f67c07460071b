"""A user's exceptions to the operators' classes of precision."""

from collections.abc import Iterable, Sequence
from typing import Any

from glueball.core.errors import InvalidValue
from glueball.ops import Operator, find_operator
from glueball.ops.mixed_precision import Condition, LowType, Policy
from glueball.ops.record import Precision
from mxnet.contrib._models import Names, names_in
from mxnet.contrib.amp._classes import low_type
from mxnet.contrib.amp.lists import symbol_bf16, symbol_fp16

Conditions = Iterable[tuple[str, str, Sequence[Any]]] | None


def _lists(target: LowType) -> dict[Precision, set[str]]:
    lists, prefix = (symbol_fp16, "FP16") if target == "float16" else (symbol_bf16, "BF16")
    low, either = getattr(lists, f"{prefix}_FUNCS"), getattr(lists, f"{prefix}_FP32_FUNCS")
    return {"widest": {*either, *lists.WIDEST_TYPE_CASTS}, "low": set(low), "full": set(lists.FP32_FUNCS)}


_UNEDITED = _lists("float16")  # both types have the same classes


def _edits(target: LowType) -> dict[Operator, Precision]:
    """What was done to `amp.lists`. An operator that was only taken off a list follows its inputs."""
    lists = _lists(target)
    removed = (name for precision in ("low", "full") for name in _UNEDITED[precision] - lists[precision])
    edits: dict[Operator, Precision] = dict.fromkeys(map(find_operator, removed), "widest")
    for precision, names in lists.items():
        edits |= dict.fromkeys(map(find_operator, names - _UNEDITED[precision]), precision)
    return edits


def _conditions(conditional: Conditions) -> dict[Operator, list[Condition]]:
    conditions: dict[Operator, list[Condition]] = {}
    for entry in conditional or ():
        if not isinstance(entry, (tuple, list)) or len(entry) != 3 or not isinstance(entry[2], (tuple, list)):
            raise TypeError(f"conditional_fp32_ops holds triples (operator, attribute, list of values), not {entry!r}")
        name, attribute, values = entry
        operator = find_operator(name)
        if attribute not in operator.attributes:
            raise InvalidValue(f"conditional_fp32_ops: {name} has no attribute {attribute!r}")
        conditions.setdefault(operator, []).append((attribute, [operator.parse_one(attribute, x) for x in values]))
    return conditions


def policy_for(target_dtype: Any, low: Names, full: Names, conditional: Conditions) -> Policy:
    target, lowered = low_type(target_dtype), set(map(find_operator, names_in(low, "the low-precision operators")))
    raised = set(map(find_operator, names_in(full, "fp32_ops")))
    if both := sorted(operator.name for operator in lowered & raised):
        raise InvalidValue(f"{', '.join(both)} cannot run both in {target} and in float32")
    classes = _edits(target)
    for operator in lowered | raised:
        classes[operator] = "low" if operator in lowered else "full"
    if heads := sorted(x.name for x in classes if x.default_precision == "loss" and classes[x] != "full"):
        raise InvalidValue(f"{', '.join(heads)} can only compute in float32, as all loss heads do")
    return Policy(target, classes, _conditions(conditional))
