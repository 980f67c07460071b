"""From LLVM IR to callable addresses, through one ORC engine and the disk cache."""

import functools
import hashlib
import itertools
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
from glueball.core.forking import lasting_lock
from glueball.core.interrupts import interrupts_held, undisturbed

HOST = llvm.get_process_triple()
# Each loaded object takes a few of the process's 65,530 mappings. Beyond these, only plans keep theirs loaded.
RECENT_OBJECTS = 2048

_lock = lasting_lock()
_loaded: "weakref.WeakValueDictionary[Hashable, Code]" = weakref.WeakValueDictionary()
_recent: "deque[Code]" = deque(maxlen=RECENT_OBJECTS)
_unused: list[Any] = []
_serials = itertools.count()


class Code:
    """Machine code that stays loaded as long as this object lives."""

    def __init__(self, library: Any, symbols: Sequence[str]) -> None:
        self._library = library
        self.addresses: dict[str, int] = {symbol: library[symbol] for symbol in symbols}

    @undisturbed
    def __del__(self) -> None:
        # The collector may run anywhere, even inside LLVM; unloading waits for the next holder of the lock.
        if _unused is not None:
            _unused.append(self._library)


def _can_link_in_one_block(triple: str) -> bool:
    """JITLink keeps an object's code and constants together, but llvmlite does not offer it on Windows.

    The older linker maps them one by one, so with large arrays about they can end up too far apart for 32-bit offsets.
    """
    return "windows" not in triple


def target_machine(triple: str, cpu: str = "", features: str = "") -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    if _can_link_in_one_block(triple):
        target, addressing = llvm.Target.from_triple(triple), {"reloc": "pic", "codemodel": "small"}
    else:  # 64-bit addresses throughout, in ELF objects, which the older linker knows best
        target, addressing = llvm.Target.from_triple(f"{triple}-elf"), {"reloc": "static", "codemodel": "large"}
    return target.create_target_machine(cpu, features, opt=2, jit=True, **addressing)


@functools.cache
def host_processor() -> tuple[str, str]:
    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot read the features on every platform
        return llvm.get_host_cpu_name(), ""


@functools.cache
def _engine() -> tuple[Any, Any]:
    for_objects, for_the_linker = (target_machine(HOST, *host_processor()) for _ in range(2))
    return for_objects, llvm.create_lljit_compiler(for_the_linker, use_jit_link=_can_link_in_one_block(HOST))


@functools.cache
def _environment() -> bytes:
    """All that decides a kernel's machine code besides the kernel: the processor, LLVM and the renderer itself."""
    digest = hashlib.sha256(repr((HOST, host_processor(), llvmlite.__version__)).encode())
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
        if (code := _loaded.get(description)) is None:
            with interrupts_held():  # llvmlite would keep its own lock, or free an object twice
                code = _loaded[description] = _linked(_image(description, source), symbols)
                _recent.append(code)
        return code


def _image(description: Hashable, source: Callable[[], str]) -> bytes:
    key = hashlib.sha256(_environment() + repr(description).encode()).hexdigest()[:40]
    if (image := disk_cache.load(key)) is None:
        image = object_code(source(), _engine()[0])
        disk_cache.store(key, image)
    return image


def _linked(image: bytes, symbols: Sequence[str]) -> Code:
    while _unused:
        _unused.pop().close()
    builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
    for symbol in symbols:
        builder.export_symbol(symbol)
    return Code(builder.link(_engine()[1], f"object{next(_serials)}"), symbols)


def load_kernel(kernel: Kernel) -> Code:
    return load(kernel, lambda: render(kernel), ["kernel"])
