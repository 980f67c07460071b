"""On random operator graphs, the GPU's values and gradients equal the CPU's."""

import numpy as np
import pytest

from compiler.test_random_graphs import GRAPHS, Builder
from support.cuda.comparing import check_block
from support.routes import forced_route


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_gpu_equals_cpu(seed):
    with forced_route("never"):
        builder = Builder(seed)
        for _ in range(builder.draw.randint(3, 25)):
            builder.grow()
    generator = np.random.default_rng(seed)
    check_block(builder.function(), *[generator.normal(size=shape).astype("float32") for shape in builder.inputs])
