"""Object code for processors and systems other than this one: its format, and what it asks of the process."""

import ctypes
import functools
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from glueball.backends import CPU, backend_for
from glueball.backends.cpu.llvm import arithmetic, conversions, driver, jit, sparse, transposition
from glueball.backends.cpu.llvm.emitter import Emitter, Value
from glueball.backends.cpu.llvm.render import render
from glueball.backends.cpu.routines import product_code, sliding_code, winograd_code, writer
from glueball.backends.cpu.routines.integers import product_code as byte_product_code
from glueball.backends.cpu.routines.integers import winograd_code as byte_winograd_code
from glueball.backends.cpu.routines.integers.ending_code import Form
from glueball.backends.cpu.routines.integers.instructions import instructions_of
from glueball.backends.cpu.routines.integers.product_code import Tile
from glueball.backends.interface import Conventions
from glueball.compiler.plan import KernelLaunch
from glueball.compiler.simplify import simplify
from glueball.core import primitives as p
from glueball.core.graph import Graph
from glueball.core.tensor import placeholder
from support.object_files import format_and_needs

# Functions of C99, which glibc, macOS's libSystem and Windows' ucrtbase all export. None of a compiler's own helpers,
# such as those for float16, 128-bit integers or atomics, is among them, and nothing of threads.
_MATH = "acos asin atan2 cbrt ceil cos erf exp expm1 floor fmod log log10 log1p log2 pow rint sin tan tanh trunc"
C_LIBRARY = {"memcpy", "memset"} | {name + suffix for name in _MATH.split() for suffix in ("", "f")}


class Platform(NamedTuple):
    triple: str
    cpu: str
    features: str
    format: str
    exports: frozenset = frozenset()


_STACK_PROBE = frozenset(["__chkstk"])  # of ntdll
_AVX2 = "+sse2,+avx,+avx2"
PLATFORMS = {
    "linux_arm": Platform("aarch64-unknown-linux-gnu", "generic", "+neon", "ELF arm64"),
    "macos_arm": Platform("arm64-apple-darwin23.0.0", "apple-m1", "", "Mach-O arm64", frozenset(["bzero"])),
    "windows": Platform("x86_64-pc-windows-msvc", "x86-64-v3", _AVX2, "ELF x86-64", _STACK_PROBE),
    "linux_sse2": Platform("x86_64-unknown-linux-gnu", "x86-64", "+sse2", "ELF x86-64"),
    "linux_avx512": Platform("x86_64-unknown-linux-gnu", "x86-64-v4", f"{_AVX2},+avx512f,+avx512bw", "ELF x86-64"),
    "linux_avx_vnni": Platform("x86_64-unknown-linux-gnu", "alderlake", f"{_AVX2},+avxvnni", "ELF x86-64"),
}
DTYPES = ("bool", "int8", "uint8", "int32", "int64", "float16", "float32", "float64")
_BINARY = "add subtract multiply divide modulo power maximum minimum arctan2 equal not_equal less less_equal philox"
BINARY = {*_BINARY.split(), "bitwise_and", "bitwise_or", "bitwise_xor", "shift_left", "shift_right"}
EVERY_STEP = Form(shifts=True, scales=True, residual=True, relu=True, limits=(0, 255))


@pytest.fixture(params=PLATFORMS)
def platform(request):
    return PLATFORMS[request.param]


def needs_of(platform, sources):
    machine, needs = jit.target_machine(*platform[:3]), set()
    for source in sources:
        found, needed = format_and_needs(jit.object_code(source, machine))
        assert found == platform.format
        needs |= needed
    assert needs <= C_LIBRARY | platform.exports
    return needs


@functools.cache
def all_arithmetic():
    """One function with every element-wise rule and every cast."""
    e, memory = Emitter(), Value("%memory", "ptr")

    def fresh(dtype):
        return e.load(e.offset(memory, "i64", len(e.lines)), conversions.element_of(dtype), 4)

    def keep(value):
        e.store(value, e.offset(memory, "i64", len(e.lines)))

    for dtype in ("uint8", "int32", "int64", "float32", "float64"):
        for name, rule in arithmetic.rules_for(dtype).items():
            if name != "where" and (name != "philox" or dtype == "int64"):
                keep(rule(e, *(fresh(dtype) for _ in range(1 + (name in BINARY)))))
    for source in DTYPES:
        for target in DTYPES:
            keep(conversions.cast(e, fresh(source), source, target))
    return e.module("void @kernel(ptr %memory)")


@functools.cache
def kernels():
    x, rows = placeholder((30, 40), np.dtype("float16")), placeholder((5,), np.dtype("int64"))
    wide = p.cast(x, np.dtype("float32"))
    picked = p.take(wide, rows, 0)
    results = [wide / p.reshape(p.reduce_sum(p.tanh(wide), 1), (30, 1)), p.reduce_max(wide, 0), picked]
    launches = backend_for(CPU).plan(simplify(Graph([x, rows], results)), Conventions()).launches
    assert len(launches) >= 3 and all(isinstance(launch, KernelLaunch) for launch in launches)
    return [render(launch.kernel) for launch in launches]


def test_kernels(platform):
    rows = [sparse.row_copy(True), sparse.product(4, False), sparse.product(8, True), transposition.source()]
    assert {"erf", "asinf", "fmod"} <= needs_of(platform, [all_arithmetic(), *kernels(), *rows])


def test_routines(platform):
    registers, instructions = writer._registers_of(platform.features), instructions_of(platform.features)
    routines = [
        product_code.functions(registers),
        *(winograd_code.functions(kind, registers) for kind in winograd_code.Transform),
        *(sliding_code.functions(fold, 16) for fold in sliding_code.Fold),
        byte_product_code.functions(Tile(1, 5, instructions.widest_panel), EVERY_STEP, instructions),
        byte_product_code.functions(Tile(2, 5, instructions.widest_panel), Form(), instructions),
        byte_winograd_code.to_points(2),
        byte_winograd_code.from_points(2, EVERY_STEP),
    ]
    assert "memcpy" in needs_of(platform, map(writer.module, routines))


def test_the_driver_and_its_helper_threads_need_nothing(platform):
    """They get CPython's locks and the system's yield as addresses in their table."""
    assert not needs_of(platform, [driver.source(platform.triple)])


def test_this_process_resolves_what_objects_may_need():
    names = sorted(C_LIBRARY | (_STACK_PROBE if sys.platform == "win32" else set()))
    declarations = "".join(f"declare void @{name}()\n" for name in names)
    table = f"@table = constant [{len(names)} x ptr] [{', '.join(f'ptr @{name}' for name in names)}]"
    code = jit.load(declarations, lambda: declarations + table, ["table"])
    assert all((ctypes.c_void_p * len(names)).from_address(code.addresses["table"]))


FAR_APART = """
import ctypes, mmap
from glueball.backends.cpu.llvm import jit

def add(number):
    source = f"define double @add(double %x) nounwind {{ %y = fadd double %x, {number}.0078125 ret double %y }}"
    code = jit.load(source, lambda: source, ["add"])
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(code.addresses["add"])(1)

add(0)
pages, vast = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(3000)], mmap.mmap(-1, 5 << 30, prot=0)
for number in range(1, 4):
    pages[-10 * number].close()
    print(add(number))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="its mmap cannot reserve addresses without memory")
def test_code_reaches_its_constants_when_the_free_pages_are_gigabytes_apart():
    printed = subprocess.check_output([sys.executable, "-c", FAR_APART], text=True)
    assert printed.split() == ["2.0078125", "3.0078125", "4.0078125"]
