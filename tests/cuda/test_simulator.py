"""The simulator must catch the faults that only show when threads run at once, or it would vouch for nothing."""

import ctypes

import pytest

pytestmark = pytest.mark.simulated

SHARED = "__shared__ uint64 shared[512]; shared[threadIdx.x] = 1;"
FAULTS = {
    "p.x[threadIdx.x + 32 * blockIdx.x] = 1;": None,
    "add_at(p.x, 1.0f);": None,
    f"{SHARED} __syncthreads(); p.x[threadIdx.x + 32 * blockIdx.x] = shared[0];": None,
    "p.x[threadIdx.x] = 1;": b"two threads race for one address",
    f"{SHARED} p.x[threadIdx.x + 32 * blockIdx.x] = shared[0];": b"two threads race for one address",
    f"{SHARED} if (threadIdx.x) __syncthreads();": b"some threads miss a barrier or a shuffle",
    "if (!threadIdx.x && !blockIdx.x) p.x[64] = 1;": b"a thread reaches memory that is not its GPU's",
}


@pytest.mark.parametrize("body", FAULTS)
def test_it_tells_sound_kernels_from_faulty_ones(body, simulator):
    source = f'struct P {{ float32* x; }}; extern "C" __global__ void kernel(P p) {{ {body} }}'
    simulator.setDevice(0)
    address = simulator.malloc(64 * 4)
    parameter, entry = bytes(ctypes.c_void_p(address)), simulator.host_build(source).entry
    fault = simulator.threads.run_grid(entry, parameter, 0, 2, 32, 1, "__shared__" in body)
    simulator.forget(address)
    assert fault == FAULTS[body]
