"""What does not fit is an MXNetError. Here the machine only claims to be small, so nothing large is ever written."""

import io
import struct
import tracemalloc

import numpy as np
import pytest

import mxnet as mx
from glueball.backends.cpu import headroom, pool
from mxnet import nd

MEGABYTE = 1 << 20


def one(rank=2):
    return nd.ones((1,) * rank)


def temporary_in_a_graph(n):
    wide = mx.sym.var("x").broadcast_to((n, n)) + mx.sym.arange(n).reshape((1, n)).broadcast_to((n, n))
    return wide.sort().sum().eval(x=one())


def recorded_call(n):
    x = one()
    x.attach_grad()
    with mx.autograd.record():
        x.tile((n, n)).exp()


# Each asks for n by n elements.
REQUESTS = {
    "zeros": lambda n: nd.zeros((n, n)),
    "empty": lambda n: nd.empty((n, n)),
    "arange": lambda n: nd.arange(n * n),
    "eye": lambda n: nd.eye(n),
    "random": lambda n: nd.random.normal(shape=(n, n)),
    "sampler on the host": lambda n: nd.random.poisson(shape=(n, n)),
    "np.full": lambda n: mx.np.full((n, n), 2),
    "broadcast": lambda n: one().broadcast_to((n, n)),
    "repeat": lambda n: one().repeat(n * n),
    "one_hot": lambda n: nd.one_hot(one(), n * n),
    "convolution": lambda n: nd.Convolution(one(4), one(4), one(1), kernel=(1, 1), pad=(n, n), num_filter=1),
    "imresize": lambda n: mx.image.imresize(one(3), n, n),
    "border": lambda n: mx.image.copyMakeBorder(one(3), n, 0, n, 0),
    "sparse to dense": lambda n: nd.sparse.zeros("row_sparse", (n, n)).tostype("default"),
    "sparse to NumPy": lambda n: nd.sparse.zeros("row_sparse", (n, n)).asnumpy(),
    "sparse rows": lambda n: nd.sparse.zeros("csr", (n * n, 1)),
    "parameter": lambda n: mx.gluon.nn.Dense(n, in_units=n).initialize(),
    "bind": lambda n: mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=n).simple_bind(mx.cpu(), x=(1, n)),
    "arena": temporary_in_a_graph,
    "recorded": recorded_call,
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Writes the files in which Linux describes the memory: of a machine with 100 MB left, unless told otherwise."""

    def describe(**texts):
        usual = {
            "proc/meminfo": "MemTotal: 900000 kB\nMemAvailable: 102400 kB\nSwapFree: 0 kB\n",
            "proc/self/status": "Name:\tpython\nRssAnon:\t0 kB\nVmSwap:\t0 kB\n",
            "proc/self/cgroup": "0::/\n",
        }
        for name, text in (usual | texts).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))

    describe()
    pool.release()
    monkeypatch.setattr(headroom, "ROOT", tmp_path)
    monkeypatch.setattr(headroom, "_large_blocks", type(headroom._large_blocks)())
    yield describe
    pool.release()


@pytest.mark.parametrize("name", REQUESTS)
def test_what_linux_would_grant_but_not_supply_is_refused(name, route, machine):
    with pytest.raises(mx.MXNetError, match=r"out of memory: .* needs [\d,]+ bytes, but only [\d,]+ are available"):
        REQUESTS[name](6000)
    assert not mx.autograd.is_recording()
    assert (one() + 1).asscalar() == 2


@pytest.mark.parametrize("n", [1 << 24, (1 << 31) - 1])
@pytest.mark.parametrize("name", [name for name in REQUESTS if name not in ("arena", "imresize", "border")])
def test_what_no_machine_has_is_refused_even_unchecked(name, n, route, monkeypatch):
    monkeypatch.setenv("GLUEBALL_MEMORY_CHECK", "off")
    with pytest.raises(mx.MXNetError, match="out of memory"):
        REQUESTS[name](n)


def test_sizes_beyond_64_bits_are_refused():
    for request in (REQUESTS["zeros"], REQUESTS["empty"], REQUESTS["random"], lambda n: nd.linspace(0, 1, n * n)):
        with pytest.raises(mx.MXNetError, match=r"out of memory|too large"):
            request(1 << 33)
    with pytest.raises(mx.MXNetError, match="out of memory"):
        nd.array(range(1 << 50))


def test_arrays_count_before_they_are_written_and_until_they_are_gone(machine):
    first = nd.empty(70 * MEGABYTE, dtype="uint8")
    for second in (first.copy, first.asnumpy):
        with pytest.raises(MemoryError, match="out of memory"):
            second()
    del first, second
    assert nd.empty(90 * MEGABYTE, dtype="uint8").size == 90 * MEGABYTE  # the idle block made way


def test_many_small_arrays_are_refused_too(machine):
    machine(**{"proc/meminfo": "MemAvailable: 1000 kB\nSwapFree: 0 kB\n"})
    with pytest.raises(mx.MXNetError, match="out of memory"):
        [nd.empty(MEGABYTE, dtype="uint8") for _ in range(70)]


def test_the_check_can_be_turned_off(machine, monkeypatch):
    monkeypatch.setenv("GLUEBALL_MEMORY_CHECK", "off")
    assert nd.empty(200 * MEGABYTE, dtype="uint8").size == 200 * MEGABYTE


def test_the_limits_of_containers_count_and_their_file_cache_does_not(machine):
    new, old = "sys/fs/cgroup", "sys/fs/cgroup/memory"
    machine(**{
        "proc/self/cgroup": "0::/job/step\n",
        f"{new}/job/step/memory.max": "max",
        f"{new}/job/memory.max": 9000,
        f"{new}/job/memory.current": 8000,
        f"{new}/job/memory.stat": "anon 5000\ninactive_file 2000\nactive_file 1000\n",
    })  # fmt: skip
    assert headroom.available() == 4000
    machine(**{
        "proc/meminfo": "MemAvailable: 100 kB\nSwapFree: 1 kB\n",
        "proc/self/cgroup": "5:cpu,cpuacct:/hidden\n4:memory:/hidden\n",
        f"{old}/memory.limit_in_bytes": 700,
        f"{old}/memory.usage_in_bytes": 600,
        f"{old}/memory.stat": "total_inactive_file 50\n",
    })  # fmt: skip
    assert headroom.available() == 150 + 1024
    machine(**{"proc/meminfo": ""})
    assert headroom.available() is None


def huge_params():
    array = struct.pack("<Iiiqqiii", 0xF993FAC9, 0, 2, 1 << 17, 1 << 17, 1, 0, 0)
    return struct.pack("<QQQ", 0x112, 0, 1) + array


def huge_npy():
    np.lib.format.write_array_header_1_0(
        file := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": (1 << 34,)}
    )
    return file.getvalue()


def huge_safetensors():
    pytest.importorskip("safetensors")
    header = b'{"x":{"dtype":"U8","shape":[68719476736],"data_offsets":[0,68719476736]}}'
    return struct.pack("<Q", len(header)) + header


DAMAGED = {
    "a.params": (huge_params, nd.load),
    "count.params": (lambda: struct.pack("<QQQ", 0x112, 0, 1 << 40), nd.load),
    "a.npy": (huge_npy, nd.load),
    "a.safetensors": (huge_safetensors, nd.load),
    "a.rec": (lambda: struct.pack("<II", 0xCED7230A, (1 << 29) - 1), lambda x: mx.recordio.MXRecordIO(x, "r").read()),
    "a.ubyte": (lambda: struct.pack(">4I", 0x803, 1 << 30, 28, 28), lambda x: mx.io.MNISTIter(image=x, label=x)),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_header_that_promises_too_much_is_damage_and_allocates_nothing(name, tmp_path):
    content, load = DAMAGED[name]
    (tmp_path / name).write_bytes(content() + bytes(64))
    tracemalloc.start()
    try:
        with pytest.raises(mx.MXNetError, match=name) as caught:
            load(str(tmp_path / name))
        assert tracemalloc.get_traced_memory()[1] < 32 * MEGABYTE
    finally:
        tracemalloc.stop()
    assert not isinstance(caught.value, MemoryError)
