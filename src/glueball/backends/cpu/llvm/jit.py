"""From LLVM IR to callable addresses, through one ORC engine and the disk cache."""

import functools
import hashlib
import itertools
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from glueball.backends import disk_cache
from glueball.backends.cpu.llvm.render import render
from glueball.compiler.loops import Kernel

# Each loaded object takes a few of the process's 65,530 mappings. Beyond these, only plans keep theirs loaded.
RECENT_OBJECTS = 2048

_lock = threading.RLock()
_loaded: "weakref.WeakValueDictionary[Hashable, Code]" = weakref.WeakValueDictionary()
_recent: "deque[Code]" = deque(maxlen=RECENT_OBJECTS)
_unused: list[Any] = []
_serials = itertools.count()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


class Code:
    """Machine code that stays loaded as long as this object lives."""

    def __init__(self, library: Any, symbols: Sequence[str]) -> None:
        self._library = library
        self.addresses: dict[str, int] = {symbol: library[symbol] for symbol in symbols}

    def __del__(self) -> None:
        # The collector may run anywhere, even inside LLVM; unloading waits for the next holder of the lock.
        if _unused is not None:
            _unused.append(self._library)


def target_machine(triple: str | None = None) -> Any:
    """For this processor; or, given a triple, for the baseline of another."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    cpu, features = ("", "") if triple else host_processor()
    target = llvm.Target.from_triple(triple or llvm.get_process_triple())
    return target.create_target_machine(cpu, features, opt=2, reloc="pic", codemodel="default", jit=triple is None)


@functools.cache
def host_processor() -> tuple[str, str]:
    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot read the features on every platform
        return llvm.get_host_cpu_name(), ""


@functools.cache
def _engine() -> tuple[Any, Any]:
    return target_machine(), llvm.create_lljit_compiler(target_machine())


@functools.cache
def _environment() -> bytes:
    """All that decides a kernel's machine code besides the kernel: the processor, LLVM and the renderer itself."""
    digest = hashlib.sha256(repr((llvm.get_process_triple(), host_processor(), llvmlite.__version__)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py*")):
        digest.update(source.read_bytes())
    return digest.digest()


def object_code(text: str, machine: Any) -> bytes:
    """No optimization pass runs: the IR is written as it should execute, and passes would treble the time."""
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    return machine.emit_object(module)


def load(description: Hashable, source: Callable[[], str], symbols: Sequence[str]) -> Code:
    """The code of `source()`, which `description` identifies, also by its `repr`."""
    with _lock:
        code = _loaded.get(description)
        if code is None:
            while _unused:
                _unused.pop().close()
            machine, engine = _engine()
            key = hashlib.sha256(_environment() + repr(description).encode()).hexdigest()[:40]
            image = disk_cache.load(key)
            if image is None:
                image = object_code(source(), machine)
                disk_cache.store(key, image)
            builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
            for symbol in symbols:
                builder.export_symbol(symbol)
            code = _loaded[description] = Code(builder.link(engine, f"object{next(_serials)}"), symbols)
            _recent.append(code)
        return code


def load_kernel(kernel: Kernel) -> Code:
    return load(kernel, lambda: render(kernel), ["kernel"])
