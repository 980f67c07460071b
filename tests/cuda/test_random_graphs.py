"""On random operator graphs, the GPU's values and gradients equal the CPU's."""

import pytest

import mxnet as mx
from support.cuda.comparing import check_block
from support.random_graphs import GRAPHS, random_graph


@pytest.mark.parametrize("seed", range(GRAPHS if mx.context.num_gpus() else GRAPHS // 3))  # the simulator is slow
def test_gpu_equals_cpu(seed):
    function, values = random_graph(seed)
    check_block(function, *values)
