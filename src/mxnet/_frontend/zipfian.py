"""Log-uniform candidate sampling, for arrays and symbols alike."""

import math
from typing import Any


def sample_zipfian(F: Any, true_classes: Any, num_sampled: int, range_max: int, **where: Any) -> tuple[Any, Any, Any]:
    if range_max < 1:
        raise ValueError(f"range_max is the number of classes, so it cannot be {range_max}")
    span = math.log1p(range_max)

    def expected_count(classes: Any) -> Any:
        return F.log1p(1 / (classes.astype("float64") + 1)) * (num_sampled / span)

    exponents = F.random.uniform(0, span, shape=(num_sampled,), dtype="float64", **where)
    sampled = F.clip(F.expm1(exponents), 0, range_max - 1).astype("int64")
    return sampled, expected_count(true_classes), expected_count(sampled)
