"""Two GPUs on the host, below CuPy's bindings. NVRTC really compiles each kernel, and g++'s build of it runs."""

import collections
import ctypes
import inspect
import itertools
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from cupy.cuda import driver, runtime
from cupy.cuda import nvrtc as cupy_nvrtc

from glueball import backends
from glueball.backends.cuda import array, memory, plain
from glueball.backends.cuda.kernels import nvrtc
from glueball.backends.cuda.kernels.nvrtc import compile_source
from glueball.backends.cuda.libraries import cublas, cudnn_api
from support.cuda import arrays, nccl
from support.cuda.cudnn import Cudnn

HERE = Path(__file__).parent
ARCHITECTURES = (80, 90)
MEMORY = 16 << 30
POISON, GUARD = 0xFF, 256  # fresh memory reads as NaN, and so does what lies around a block
# A vector that is not aligned stops the process, as it would stop a GPU.
CXX = "g++ -std=c++17 -shared -fPIC -ffp-contract=off -fwrapv -fsanitize=alignment -fsanitize-undefined-trap-on-error"
WATCHED = "-fsanitize=thread --param=tsan-distinguish-volatile=1 --param=tsan-instrument-func-entry-exit=0"


class Simulator:
    """Its methods have the names and signatures of CuPy's. While `is_dry`, kernels are compiled but not run."""

    def __init__(self, folder):
        self.folder, self.numbers, self.is_dry = folder, itertools.count(1), False
        self.blocks, self.sources, self.objects = {}, {}, {}
        self.uncompiled = []
        self.thread, self.recording = threading.local(), None
        self.launches = self.replays = self.clock = 0
        self.frees = collections.Counter()
        self.threads = self.built((HERE / "threads.cpp").read_text(), "-O2", f"-I{HERE}", mode=ctypes.RTLD_GLOBAL)
        self.threads.run_grid.argtypes = [ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_uint] * 4, ctypes.c_bool]
        self.threads.run_grid.restype = ctypes.c_char_p
        self.threads.allocated.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int]
        self.threads.freed.argtypes = [ctypes.c_size_t]

    def built(self, source, *flags, mode=ctypes.RTLD_LOCAL):
        path = self.folder / f"{next(self.numbers)}.so"
        done = subprocess.run([*CXX.split(), *flags, "-o", path, "-xc++", "-"], input=source, text=True, stderr=-1)
        assert not done.returncode, done.stderr
        return ctypes.PyDLL(str(path), mode)  # which keeps the GIL, so no other thread allocates during a kernel

    def install(self, patch):
        for name, method in inspect.getmembers(self, inspect.ismethod):
            for module in (runtime, driver):
                if hasattr(module, name) and not name.startswith("_"):
                    theirs = getattr(module, name).__doc__.split(")")[0].split("(")[1]
                    names = [part.split("=")[0].split()[-1] for part in theirs.split(",") if part]
                    assert names == list(inspect.signature(method).parameters), name
                    patch.setattr(module, name, method)
        patch.setattr(backends, "survey", lambda: (2, "two are simulated"))
        patch.setattr(nvrtc, "compile_source", self.put_aside)
        if cupy_nvrtc.getVersion() >= (12, 9):  # half the time, and this code never runs
            patch.setattr(nvrtc, "OPTIONS", (*nvrtc.OPTIONS, "--Ofast-compile=max"))
        patch.setattr(nvrtc, "disk_cache", SimpleNamespace(load=lambda key: None, store=lambda key, code: None))
        patch.setattr(cublas, "load", lambda name, signatures: self.blas(signatures))
        patch.setattr(arrays.Array, "simulator", self)
        for module in (array, plain):
            patch.setattr(module, "cupy", arrays.Module())
        nccl.install(self, patch)
        patch.setattr(memory.cupy, "get_default_memory_pool", lambda: SimpleNamespace(free_all_blocks=lambda: None))
        self.cudnn = Cudnn(self, cudnn_api.library())
        patch.setattr(cudnn_api, "library", lambda: self.cudnn)

    def put_aside(self, source, architecture):
        self.uncompiled.append(source)
        return source.encode()

    def compile_with_nvrtc(self):
        """Many kernels to a program, which halves the time. Those that define macros cannot share one."""
        plain = [source for source in self.uncompiled if "#define" not in source]
        programs, self.uncompiled = [source for source in self.uncompiled if "#define" in source], []
        for start in range(0, len(plain), 50):
            joined = "".join(f"namespace n{at} {{ {one} }}" for at, one in enumerate(plain[start : start + 50]))
            programs.append(joined.replace('extern "C" ', ""))
        for program, architecture in itertools.product(programs, ARCHITECTURES):
            code = compile_source(program, architecture)
            assert code.startswith(b"\x7fELF") and code.count(b".text.") >= program.count("__global__")

    def kept(self, value):
        self.objects[number := next(self.numbers)] = value
        return number

    def enqueue(self, stream, work):
        assert bool(stream) == (self.recording is not None), "only the capturing stream is captured"
        if stream:
            self.recording.append(work)
        elif not self.is_dry:
            work()

    def require_owned(self, address, size=1, device=None):
        device = self.device if device is None else device
        blocks = list(self.blocks.items())  # a finalizer may remove one meanwhile
        inside = (own == device and 0 <= address - at <= len(raw) - 2 * GUARD - size for at, (raw, own) in blocks)
        assert any(inside), f"{size} bytes at {address:#x} are not gpu({device})'s"

    @property
    def device(self):
        return getattr(self.thread, "device", None)

    def ctxGetCurrent(self):
        return int(self.device is not None)

    def getDevice(self):
        return self.device or 0

    def setDevice(self, device):
        self.thread.device = device

    def deviceGetAttribute(self, attrib, device):
        return {75: 9, 76: 0}[attrib]

    def deviceGetPCIBusId(self, device):
        return f"0000:0{device}:00.0"

    def memGetInfo(self):
        return MEMORY - sum(len(raw) for raw, device in self.blocks.values() if device == self.device), MEMORY

    def hostAlloc(self, size, flags):
        return self.objects[self.kept(np.empty(size, np.uint8))].ctypes.data

    def malloc(self, size):
        if size > self.memGetInfo()[0]:
            raise runtime.CUDARuntimeError(2)
        raw = np.empty(size + 2 * GUARD, np.uint8)
        if not self.is_dry and size < 1 << 28:
            raw.fill(POISON)
        address = (raw.ctypes.data + GUARD) // GUARD * GUARD
        self.blocks[address] = raw, self.device
        self.threads.allocated(address, size, self.device)
        return address

    def free(self, ptr):
        assert self.recording is None, "freeing waits for the device, which ends a capture"
        self.frees[self.device] += 1
        self.forget(ptr)

    def forget(self, address):
        self.threads.freed(address)
        del self.blocks[address]

    def memcpy(self, dst, src, size, kind):
        for address, host_kind in ((dst, runtime.memcpyDeviceToHost), (src, runtime.memcpyHostToDevice)):
            if kind != host_kind:
                self.require_owned(address, size)
        self.enqueue(0, lambda: ctypes.memmove(dst, src, size))

    def memcpyAsync(self, dst, src, size, kind, stream):
        self.memcpy(dst, src, size, kind)

    def memcpyPeer(self, dst, dstDevice, src, srcDevice, size):
        self.require_owned(dst, size, dstDevice)
        self.require_owned(src, size, srcDevice)
        ctypes.memmove(dst, src, size)

    def memsetAsync(self, ptr, value, size, stream):
        self.require_owned(ptr, size)
        self.enqueue(stream, lambda: ctypes.memset(ptr, value, size))

    def streamCreateWithFlags(self, flags):
        return next(self.numbers)

    def streamSynchronize(self, stream):
        assert self.recording is None

    def streamBeginCapture(self, stream, mode):
        assert self.recording is None, "an earlier capture was left open"
        self.recording = []

    def streamEndCapture(self, stream):
        graph, self.recording = self.kept(self.recording), None
        return graph

    def graphInstantiate(self, graph):
        return self.kept((self.objects[graph], self.device, self.frees[self.device]))

    def graphDestroy(self, graph):
        del self.objects[graph]

    def graphExecDestroy(self, graphExec):
        del self.objects[graphExec]

    def graphLaunch(self, graphExec, stream):
        self.replays += 1
        recording, device, frees = self.objects[graphExec]
        assert (device, frees) == (self.device, self.frees[self.device]), "its memory may have been freed"
        for work in recording:
            self.enqueue(stream, work)

    def eventCreate(self):
        return self.kept(None)

    def eventRecord(self, event, stream):
        self.objects[event] = self.clock

    def eventSynchronize(self, event):
        assert self.recording is None

    def eventElapsedTime(self, start, end):
        return self.objects[end] - self.objects[start]

    def eventDestroy(self, event):
        del self.objects[event]

    def moduleLoadData(self, image):
        return self.kept((image.decode(), self.device))

    def moduleGetFunction(self, module, funcname):
        return module

    def host_build(self, source):
        if source not in self.sources:
            whole = (HERE / "shim.h").read_text() + nvrtc.PRELUDE + source + "\nENTRY\n"
            self.sources[source] = self.built(whole, *WATCHED.split(), "-nostdlib", "-Wl,-Bsymbolic")
        return self.sources[source]

    def launchKernel(
        self, f, grid_dim_x, grid_dim_y, grid_dim_z, block_dim_x, block_dim_y, block_dim_z, shared_mem_bytes, stream,
        kernel_params, extra,
    ):  # fmt: skip
        source, device = self.objects[f]
        assert device == self.device and 0 < grid_dim_x < 2**31 and (grid_dim_y, grid_dim_z, block_dim_z) == (1, 1, 1)
        assert block_dim_x * block_dim_y in range(32, 513, 32)
        self.launches += 1
        if self.is_dry:
            return
        library = self.host_build(source)
        assert library.parameter_bytes() <= 4096
        parameter = ctypes.string_at(ctypes.c_void_p.from_address(kernel_params).value, library.parameter_bytes())

        def run():
            grid = (grid_dim_x, block_dim_x, block_dim_y)
            fault = self.threads.run_grid(library.entry, parameter, device, *grid, "__shared__" in source)
            assert not fault, f"{fault.decode()}:\n{source}"

        self.enqueue(stream, run)

    def blas(self, signatures):
        """The two products as cuBLAS documents them: matrices by columns, `ld` elements apart."""
        stream = [0]

        def matrices(address, kind, ld, stride, transposed, shape, count):
            dtype = np.dtype({0: "float32", 1: "float64", 2: "float16"}[kind])
            rows, columns = shape[::-1] if transposed else shape
            assert ld >= rows
            self.require_owned(address, size := dtype.itemsize * ((count - 1) * stride + (columns - 1) * ld + rows))
            strides = np.array([stride, 1, ld]) * dtype.itemsize
            found = np.ndarray((count, rows, columns), dtype, (ctypes.c_char * size).from_address(address), 0, strides)
            return found.swapaxes(1, 2) if transposed else found

        def batched(handle, transa, transb, m, n, k, alpha, *rest):
            (a, b), (beta, *c, count, compute, _) = (rest[:4], rest[4:8]), rest[8:]
            assert (alpha[0], beta[0]) == (1, 0) and isinstance(alpha.contents, ctypes.c_double) == (compute == 70)
            left, right = matrices(*a, transa, (m, k), count), matrices(*b, transb, (k, n), count)
            result = matrices(*c, False, (m, n), count)
            wide = np.promote_types(result.dtype, "float32")
            self.enqueue(stream[0], lambda: np.copyto(result, left.astype(wide) @ right.astype(wide), "unsafe"))

        def single(*given):
            batched(*given[:10], 0, *given[10:13], 0, *given[13:17], 0, 1, *given[17:])

        functions = {
            "cublasGemmEx": single,
            "cublasGemmStridedBatchedEx": batched,
            "cublasSetStream_v2": lambda handle, chosen: stream.__setitem__(0, chosen),
        }

        def checked(name):
            def call(*arguments):
                for kind, argument in zip(signatures[name], arguments, strict=True):
                    kind.from_param(argument)
                with np.errstate(all="ignore"):
                    functions.get(name, lambda *_: None)(*arguments)
                return 0

            return call

        return SimpleNamespace(**{name: checked(name) for name in signatures})
