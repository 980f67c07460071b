"""The CPU's integer routines give the same bits as the composed form."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mxnet as mx
from glueball.backends.cpu.llvm import jit
from glueball.backends.cpu.routines.integers import instructions, winograd
from glueball.core.primitives import Window
from mxnet import nd, sym
from support.routes import forced_route

HOST = set(jit.host_processor()[1].split(","))
HAS_VNNI = "+avxvnni" in HOST or {"+avx512vnni", "+avx512vl"} <= HOST
# The features of each kind of processor, and whether this one runs its code.
PROCESSORS = {
    "": True,
    "+avx2": "+avx2" in HOST,
    "+avxvnni": HAS_VNNI,
    "+avx512bw": "+avx512bw" in HOST,
    "+avx512bw,+avx512vnni": "+avx512vnni" in HOST,
}


@pytest.fixture(params=[features for features, runs in PROCESSORS.items() if runs], ids=lambda x: x or "portable")
def processor(request, monkeypatch):
    chosen = instructions.instructions_of(request.param)
    monkeypatch.setattr(instructions, "instructions_of", lambda _: chosen)


def both_routes(data, weight, **attributes):
    ends = [sym.ones(1) * end for end in (-1, 1, -1, 1)]
    graph = sym.contrib.quantized_conv(
        sym.var("data"), sym.var("weight"), *ends, kernel=weight.shape[2:], num_filter=len(weight), no_bias=True,
        **attributes,
    )  # fmt: skip
    arrays = {"data": nd.array(data, dtype=data.dtype), "weight": nd.array(weight, dtype="int8")}
    for route in ("always", "never"):
        with forced_route(route):
            yield graph[0].bind(mx.cpu(), arrays).forward()[0].asnumpy()


def random_bytes(generator, shape, dtype):
    return generator.integers(0, 256, shape).astype(dtype)


@pytest.mark.parametrize("seed", range(18))
def test_random_convolutions(seed, processor):
    generator = np.random.default_rng(seed)

    def some(low, high):
        return tuple(generator.integers(low, high + 1, 1 + seed % 3).tolist())

    groups, channels, filters = (int(generator.choice(x)) for x in ([1, 1, 2], [1, 3, 8, 21], [1, 16, 37, 64, 90]))
    data = random_bytes(generator, (2, groups * channels, *some(5, 9)), generator.choice(["int8", "uint8"]))
    largest = int(generator.choice([64, 65, 127]))
    weight = generator.integers(-largest, largest + 1, (groups * filters, channels, *some(1, 3)))
    assert_array_equal(
        *both_routes(data, weight, stride=some(1, 2), dilate=some(1, 2), pad=some(0, 2), num_group=groups)
    )


@pytest.mark.parametrize("weight", [-128, -65, -64, 64, 65, 127])
def test_no_pair_of_products_saturates(weight, processor):
    compiled, _ = both_routes(np.full((1, 8, 130), 255, "uint8"), np.full((2, 8, 1), weight))
    assert_array_equal(compiled, np.full((1, 2, 130), 8 * 255 * weight))


@pytest.mark.parametrize("tile", [2, 4])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_winograd_is_exact_up_to_its_deepest_sums(tile, dtype, processor, monkeypatch):
    monkeypatch.setattr(winograd, "tile_for", lambda *_: tile)
    generator, limits = np.random.default_rng(tile), np.iinfo(dtype)
    data, weight = random_bytes(generator, (3, 3632, 4, 7), dtype), random_bytes(generator, (19, 3632, 3, 3), "int8")
    data[0], data[1], weight[0], weight[1] = limits.min, limits.max, -128, 127
    assert_array_equal(*both_routes(data, weight, pad=(1, 0)))


def test_winograd_is_chosen_only_where_it_is_exact(processor):
    window = Window((3, 3), (1, 1), (1, 1), (1, 1), (1, 1))
    tiles = [winograd.tile_for((8, channels, 28, 28), (64, channels), window) for channels in (3632, 3648, 3)]
    assert tiles == [4, None, None]
    assert winograd.tile_for((8, 64, 28, 28), (64, 64), window._replace(stride=(2, 2))) is None
