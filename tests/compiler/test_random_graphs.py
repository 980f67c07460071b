"""On random operator graphs, compiled values and gradients equal interpreted ones."""

import numpy as np
import pytest

from support.blocks import run_on
from support.random_graphs import GRAPHS, random_graph


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_compiled_equals_interpreted(seed):
    function, values = random_graph(seed)
    for gradients in (False, True):
        interpreted, compiled = (run_on(route, function, *values, gradients=gradients) for route in ("never", "always"))
        for want, got in zip(interpreted, compiled, strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4 * max(1, np.abs(want).max()))
