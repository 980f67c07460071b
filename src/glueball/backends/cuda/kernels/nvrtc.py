"""From CUDA C to loaded functions, each compiled once: they are kept in memory, and their code on disk."""

import functools
import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cupy.cuda import driver, nvrtc

from glueball.backends import disk_cache
from glueball.backends.cuda.gpu import Gpu
from glueball.backends.cuda.installation import INSTALL
from glueball.core.errors import MXNetError

PRELUDE = (Path(__file__).parent / "prelude.cuh").read_text()
# Contracting a * b + c as it pleases, NVRTC would give a value that is computed twice two different roundings.
OPTIONS = ("--std=c++17", "--fmad=false")

_functions: dict[tuple[Gpu, str], int] = {}


@functools.cache
def _version() -> tuple[tuple[int, ...], tuple[int, ...]]:
    try:
        return nvrtc.getVersion(), nvrtc.getSupportedArchs()
    except (RuntimeError, OSError) as error:
        raise MXNetError(f"CUDA's compiler NVRTC did not load ({error}); {INSTALL}") from None


def compile_source(source: str, architecture: int) -> bytes:
    """Machine code; or for a GPU that is newer than NVRTC, PTX that the driver finishes."""
    known = [one for one in _version()[1] if one <= architecture]
    if not known:
        raise MXNetError(f"this CUDA has dropped GPUs of compute capability {architecture / 10}; use glueball[cuda12]")
    exact = architecture in known
    program = nvrtc.createProgram(PRELUDE + source, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*OPTIONS, f"--gpu-architecture={'sm' if exact else 'compute'}_{max(known)}"])
        return nvrtc.getCUBIN(program) if exact else nvrtc.getPTX(program)
    except nvrtc.NVRTCError:
        raise MXNetError(f"NVRTC refused a generated kernel:\n{nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)


def _code_for(source: str, architecture: int) -> bytes:
    key = hashlib.sha256(repr((_version()[0], architecture, OPTIONS, PRELUDE, source)).encode()).hexdigest()
    code = disk_cache.load(key)
    if code is None:
        disk_cache.store(key, code := compile_source(source, architecture))
    return code


def functions_for(gpu: Gpu, sources: Sequence[str]) -> list[int]:
    """The function `kernel` of each source. NVRTC works without the GIL, so a plan's new kernels share the cores."""
    if missing := [source for source in dict.fromkeys(sources) if (gpu, source) not in _functions]:
        with ThreadPoolExecutor(min(len(missing), os.cpu_count() or 1)) as threads:
            codes = list(threads.map(functools.partial(_code_for, architecture=gpu.architecture), missing))
        with gpu:
            for source, code in zip(missing, codes):
                _functions[gpu, source] = driver.moduleGetFunction(driver.moduleLoadData(code), "kernel")
    return [_functions[gpu, source] for source in sources]
