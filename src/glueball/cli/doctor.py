"""Check the installation: back ends, threads, the kernel cache, and a real MXNet installed over Glueball's files."""

import argparse
import importlib.metadata
import importlib.util
import os
import platform
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from glueball.backends import disk_cache
from glueball.backends.cuda.installation import survey
from glueball.cli import reporting

Finding = tuple[str, str]  # "ok", "absent", "warning" or "problem", and the details
_EXTRAS = {"onnx": "onnx", "onnxruntime": "onnx", "safetensors": "safetensors", "mpi4py": "mpi"}
_REINSTALL = "pip install --force-reinstall --no-deps PATH, where PATH is Glueball's wheel or clone"
_MXNET = re.compile(r"(aws-)?mxnet(-(cu\d+\w*|mkl|native))?")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reporting.add_json(parser, "The status is 1 if there is a problem. A missing GPU or extra is none.")


def version_of(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def _versions() -> Finding:
    found = ", ".join(f"{name} {version_of(name) or '(not installed)'}" for name in ("glueball", "numpy", "llvmlite"))
    return "ok", f"{found}, Python {platform.python_version()} on {platform.system()} {platform.machine()}"


def _mxnet() -> Finding:
    """Apache's distributions install a package of the same name, and pip lets either overwrite the other."""
    # Our own `mxnet` has no files, and only satisfies old pins.
    others = (one.metadata for one in importlib.metadata.distributions())
    names = {(x["Name"] or "").lower().replace("_", "-") for x in others if "+glueball" not in (x["Version"] or "")}
    rivals, spec = sorted(filter(_MXNET.fullmatch, names)), importlib.util.find_spec("mxnet")
    mend = f"pip uninstall {' '.join(rivals) or 'mxnet'}, and then {_REINSTALL}"
    if rivals:
        return "problem", f"Apache MXNet is installed too, and both own the package `mxnet`. Run {mend}"
    if spec is None or spec.origin is None:
        return "problem", f"the package `mxnet` is missing. Run {_REINSTALL}"
    folder = Path(spec.origin).resolve().parent
    if folder.parent != Path(__file__).resolve().parents[2]:
        return "problem", f"`import mxnet` finds {spec.origin}, which is not Glueball's. Take it off the module path"
    if any(folder.glob("libmxnet.*")):
        return "problem", f"{folder} holds files of Apache MXNet. Run {mend}"
    return "ok", f"{folder} is Glueball's"


def _cpu() -> Finding:
    import llvmlite.binding as llvm
    import numpy as np

    import mxnet as mx

    x = np.arange(1 << 18, dtype=np.float32) % 7  # enough to be compiled
    if not np.allclose(mx.nd.softmax(mx.nd.array(x).reshape(-1, 64)).asnumpy().sum(1), 1):
        return "problem", "a test kernel gives wrong results; please report this"
    return "ok", f"a test kernel runs; LLVM {'.'.join(map(str, llvm.llvm_version_info))} for {llvm.get_host_cpu_name()}"


def _threads() -> Finding:
    from glueball.backends.cpu.threads import threads

    asked, cores = os.environ.get("OMP_NUM_THREADS"), os.cpu_count() or 1
    details = f"{threads.count}, on {cores} cores" + (f"; OMP_NUM_THREADS is {asked}" if asked else "")
    return "warning" if threads.count > cores else "ok", details


def _gpu() -> Finding:
    count, reason = survey()
    return "ok" if count else "absent", reason


def _cache() -> Finding:
    if (folder := disk_cache.folder()) is None:
        return "absent", "GLUEBALL_CACHE is off, so each process compiles its kernels anew"
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return "warning", f"{folder} cannot be written, so kernels are compiled anew. Set GLUEBALL_CACHE to a folder"
    sizes = [path.stat().st_size for path in folder.glob("*.kernel")]
    return "ok", f"{folder}: {len(sizes)} kernels, {reporting.size_text(sum(sizes))}"


def _extra(package: str) -> Callable[[], Finding]:
    version = version_of(package)
    return lambda: ("ok", version) if version else ("absent", f"pip install 'glueball[{_EXTRAS[package]}]' adds it")


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    yield from reporting.table((name, found["status"], found["details"]) for name, found in facts["checks"].items())


def run(arguments: argparse.Namespace) -> int:
    checks = {"versions": _versions, "mxnet": _mxnet, "cpu": _cpu, "threads": _threads, "gpu": _gpu, "cache": _cache}
    found = {}
    for name, check in (checks | {package: _extra(package) for package in _EXTRAS}).items():
        try:
            status, details = check()
        except Exception as error:  # a broken installation can fail in any way, and that is the finding
            status, details = "problem", f"{type(error).__name__}: {error}"
        found[name] = {"status": status, "details": details}
    is_healthy = all(one["status"] != "problem" for one in found.values())
    reporting.show(arguments, {"healthy": is_healthy, "checks": found}, _lines)
    return 0 if is_healthy else 1
