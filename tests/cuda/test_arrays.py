"""Arrays on a GPU: copies, views, errors, memory, and exchange with other libraries."""

import copy
import pickle

import numpy as np
import pytest

import mxnet as mx
from glueball.backends import backend_for
from mxnet import nd
from support.cuda.comparing import check, normal
from support.interrupting import survives_interrupts

GPU = mx.gpu()
KEYS = [1, -1, (1, 2, 3), slice(1, 3), (slice(None), slice(None, None, -2)), (..., 1), (None, 0, slice(1, None)),
        [2, 0], ([0, 1], slice(None), [4, 2]), slice(2, 2)]  # fmt: skip


def test_copies_between_contexts():
    values = normal(300, 70)
    x = nd.array(values).as_in_context(GPU)
    assert (x.context, x.as_in_context(GPU) is x) == (GPU, True)
    for context in (mx.cpu(), mx.cpu_pinned(), GPU):
        there = x.copyto(context)
        assert there.context == context
        np.testing.assert_array_equal(there.as_in_context(GPU).asnumpy(), values)
        np.testing.assert_array_equal(
            x.copyto(nd.empty(x.shape, context, "float16")).asnumpy(), values.astype("float16")
        )
    assert "@gpu(0)" in repr(x)


def test_saving_pickling_and_copying(tmp_path):
    x = nd.arange(6, ctx=GPU).reshape(2, 3)
    nd.save(str(tmp_path / "x"), {"x": x})
    for twin in (nd.load(str(tmp_path / "x"))["x"], pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        assert twin.asnumpy().tolist() == [[0, 1, 2], [3, 4, 5]]
    assert pickle.loads(pickle.dumps(x)).context == GPU


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_indexing(key):
    def compute():
        x, results = nd.array(normal(3, 4, 5)), []
        results.append(x[key] + 1)
        for value in (0, 2.5, np.arange(x[key].size).reshape(x[key].shape), (x[key] * 2).astype("float64")):
            x[key] = value
            results.append(x.copy())
        return results

    with mx.np_shape():
        check(compute)


def test_views_share_memory_wherever_they_start():
    def compute():
        x = nd.array(normal(4099))
        view = x[3:]
        view *= 2
        x[:-1] = x[1:]
        matrix = view.reshape(64, 64)
        image = nd.Convolution(
            view.reshape(1, 16, 16, 16), x[1:145].reshape(1, 16, 3, 3), kernel=(3, 3), num_filter=1, no_bias=True
        )
        return [x, nd.dot(matrix, matrix), matrix.sum(axis=0), nd.softmax(matrix), image]

    check(compute)
    x = mx.np.ones(4, ctx=GPU)
    assert mx.np.shares_memory(x, x[3:]) and not mx.np.shares_memory(x[:3], x[3:])


def test_a_gradient_returns_to_its_context():
    x = nd.array([1, 2, 3])
    x.attach_grad()
    with mx.autograd.record():
        y = ((x * 2).as_in_context(GPU) ** 2).as_in_context(mx.cpu()) + x
    y.backward()
    assert (x.grad.context, x.grad.asnumpy().tolist()) == (mx.cpu(), [9, 17, 25])


def test_operators_refuse_to_mix_contexts():
    with pytest.raises(mx.MXNetError, match=r"runs on gpu\(0\), but its input 1 is on cpu\(0\)"):
        nd.ones(3, GPU) + nd.ones(3)
    with pytest.raises(mx.MXNetError, match=r"gpu\(64\) is not available"):
        nd.ones(3, mx.gpu(64))


@pytest.mark.parametrize("wait", [nd.NDArray.asnumpy, nd.NDArray.wait_to_read, lambda _: nd.waitall()])
def test_a_kernels_error_is_raised_once_by_the_next_wait(wait):
    x = nd.arange(4, ctx=GPU, dtype="int32")
    with pytest.raises(IndexError, match="take: an index is out of range"):
        wait(nd.take(x, x + 1, mode="raise"))
    with pytest.raises(mx.MXNetError, match="broadcast_div: integer division by zero"):
        wait(x / x)
    assert (x + x).asnumpy().tolist() == [0, 2, 4, 6]


def test_running_out_of_memory_leaves_the_process_usable():
    total = mx.context.gpu_memory_info()[1]
    for count in (total, 2**61):
        with pytest.raises(mx.MXNetError, match=r"out of memory on gpu\(0\)"):
            nd.ones((2, count // 2), GPU)
    assert nd.ones(3, GPU).sum().asscalar() == 3


@pytest.mark.simulated
def test_idle_memory_is_reused_and_given_back():
    GPU.empty_cache()
    free, total = mx.context.gpu_memory_info()
    for _ in range(3):
        nd.empty(1 << 28, GPU)
    assert 2**30 <= free - mx.context.gpu_memory_info()[0] < 2**31
    for size in (total - 2**31, 2**32):  # the second fits only if the pool lets go of the first
        nd.empty(size, GPU, "uint8")
    GPU.empty_cache()
    assert mx.context.gpu_memory_info()[0] >= free


@pytest.mark.hardware
def test_exchange_with_cupy_and_pytorch():
    import cupy

    torch = pytest.importorskip("torch")
    x = nd.arange(8, ctx=GPU)
    for theirs in (cupy.asarray(x), cupy.from_dlpack(x), torch.from_dlpack(x), torch.as_tensor(x, device="cuda")):
        theirs += 1
    assert (x * 1).asnumpy().tolist() == list(range(4, 12))

    class OnlyInterface:
        values = cupy.arange(4, dtype="float32")
        __cuda_array_interface__ = values.__cuda_array_interface__

    tensor = torch.arange(4.0, device="cuda")
    for source in (
        tensor,
        torch.utils.dlpack.to_dlpack(tensor),
        tensor.__dlpack__(max_version=(1, 0)),
        OnlyInterface(),
    ):
        ours = nd.from_dlpack(source)
        ours += 1
        assert ours.context == GPU
    assert tensor.tolist() == [3, 4, 5, 6] and OnlyInterface.values.tolist() == [1, 2, 3, 4]
    assert not hasattr(nd.ones(1), "__cuda_array_interface__")
    with pytest.raises(ValueError, match="contiguous"):
        nd.from_dlpack(tensor[::2])


@pytest.mark.hardware
def test_exchange_waits_for_other_streams():
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        theirs = torch.zeros(1 << 20, device="cuda")
        torch.cuda._sleep(200_000_000)
        theirs += 1
        assert nd.from_dlpack(theirs).min().asscalar() == 1
        ours = nd.ones((4096, 4096), GPU)
        for _ in range(20):
            ours = nd.dot(ours, ours) / 4096
        assert torch.from_dlpack(ours + 1).min().item() == 2


@pytest.mark.hardware
def test_pinned_memory_is_pinned():
    from cupy.cuda import runtime

    x = nd.ones(1 << 20).as_in_context(mx.cpu_pinned())
    assert runtime.pointerGetAttributes(x._data.ctypes.data).type == runtime.memoryTypeHost
    there = x.as_in_context(GPU)
    x[:] = 2
    assert there.max().asscalar() == 1


@pytest.mark.hardware
def test_a_users_kernels():
    source = """
    template <class T> __global__ void scale(T* x, T by) { x[threadIdx.x] *= by; }
    extern "C" __global__ void mirror(const int* x, int* y) {
        extern __shared__ int tile[];
        tile[threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        y[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
    }
    """
    module, one = mx.rtc.CudaModule(source, exports=["scale<double>"]), (1, 1, 1)
    x, y, z = (nd.arange(4, ctx=GPU, dtype=dtype) for dtype in ("float64", "int32", "int32"))
    scale = module.get_kernel("scale<double>", "double *x, double by")
    scale.launch([x, 3], GPU, one, (4, 1, 1))
    module.get_kernel("mirror", "const int *x, int *").launch([y, z], GPU, one, (4, 1, 1), 60_000)
    assert (x.asnumpy().tolist(), z.asnumpy().tolist()) == ([0, 3, 6, 9], [3, 2, 1, 0])
    for mistake, message in (
        (lambda: scale.launch([y, 3], GPU, one, one), "must be a dense array of float64"),
        (lambda: scale.launch([x, 3], GPU, one, (4096, 1, 1)), "failed"),
        (lambda: module.get_kernel("absent", ""), "no kernel 'absent'"),
        (lambda: mx.rtc.CudaModule("not C"), "does not compile"),
    ):
        with pytest.raises(mx.MXNetError, match=message):
            mistake()


def test_ctrl_c_leaves_the_gpu_free_for_other_threads():
    gpu = backend_for(mx.nd.zeros(1, mx.gpu())._spec.device).gpu

    def check(_):
        assert not gpu._lock._is_owned()

    survives_interrupts(lambda: (None, gpu.synchronize), check, tries=100)
