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


def _key(source: str, architecture: int) -> str:
    return hashlib.sha256(repr((_version()[0], architecture, OPTIONS, PRELUDE, source)).encode()).hexdigest()


def _codes_for(sources: Sequence[str], architecture: int) -> list[bytes]:
    def compiled(source: str) -> bytes:
        disk_cache.store(_key(source, architecture), code := compile_source(source, architecture))
        return code

    codes = {source: code for source in sources if (code := disk_cache.load(_key(source, architecture)))}
    if new := [source for source in sources if source not in codes]:
        codes[new[0]] = compiled(new[0])  # alone, since NVRTC's first call fails if another runs beside it
        with ThreadPoolExecutor(os.cpu_count()) as threads:  # it works without the GIL
            codes.update(zip(new[1:], threads.map(compiled, new[1:])))
    return [codes[source] for source in sources]


def functions_for(gpu: Gpu, sources: Sequence[str]) -> list[int]:
    """The function `kernel` of each source."""
    if missing := [source for source in dict.fromkeys(sources) if (gpu, source) not in _functions]:
        codes = _codes_for(missing, gpu.architecture)
        with gpu:
            for source, code in zip(missing, codes):
                _functions[gpu, source] = driver.moduleGetFunction(driver.moduleLoadData(code), "kernel")
    return [_functions[gpu, source] for source in sources]
