"""The native side of a plan: it runs many launches behind one call from Python, without the GIL."""

import ctypes
import functools
from typing import Any, NamedTuple

import numpy as np

from glueball.backends.cpu.llvm import jit
from glueball.backends.cpu.llvm.arguments import FIRST_SLOT, LIBRARY_FAILED, STATUS, STREAM

MOST_LIBRARY_ARGUMENTS = 8

# A NumPy array keeps its data pointer right after the object's header; its C API inlines this offset everywhere.
_DATA_POINTER = object.__basicsize__

_SOURCE = f"""
; Replaces the address of each array object in the frame by the address of its data.
define void @resolve(ptr %frame, i64 %count) nounwind {{
entry:
  br label %next
next:
  %slot = phi i64 [{FIRST_SLOT}, %entry], [%following, %next]
  %cell = getelementptr i64, ptr %frame, i64 %slot
  %object = load ptr, ptr %cell
  %field = getelementptr i8, ptr %object, i64 {_DATA_POINTER}
  %data = load ptr, ptr %field
  store ptr %data, ptr %cell
  %following = add i64 %slot, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %next, label %done
done:
  ret void
}}

%Launch = type {{ ptr, ptr, i64, i64 }}    ; function, arguments, outer iterations, shares
%OpenMP = type {{ ptr, ptr, ptr, i64 }}    ; GOMP_parallel, omp_get_max_threads, omp_set_num_threads, threads
%Job = type {{ ptr, ptr, i64 }}            ; launch, frame, the next share to hand out

; Each thread takes shares until none is left, so the work gets done however many threads turn up.
define internal void @work(ptr %job) nounwind {{
entry:
  %fields = load {{ ptr, ptr }}, ptr %job
  %at = extractvalue {{ ptr, ptr }} %fields, 0
  %frame = extractvalue {{ ptr, ptr }} %fields, 1
  %tickets = getelementptr %Job, ptr %job, i64 0, i32 2
  %launch = load %Launch, ptr %at
  %function = extractvalue %Launch %launch, 0
  %arguments = extractvalue %Launch %launch, 1
  %units = extractvalue %Launch %launch, 2
  %shares = extractvalue %Launch %launch, 3
  br label %take
take:
  %share = atomicrmw add ptr %tickets, i64 1 monotonic
  %left = icmp ult i64 %share, %shares
  br i1 %left, label %run, label %done
run:
  %low = mul i64 %share, %units
  %high = add i64 %low, %units
  %begin = udiv i64 %low, %shares
  %end = udiv i64 %high, %shares
  call void %function(ptr %arguments, ptr %frame, i64 %begin, i64 %end)
  br label %take
done:
  ret void
}}

define internal i64 @run_each(ptr %launches, i64 %count, ptr %frame, ptr %parallel, i32 %threads) nounwind {{
entry:
  %job = alloca %Job
  %status = getelementptr i64, ptr %frame, i64 {STATUS}
  br label %next
next:
  %position = phi i64 [0, %entry], [%following, %good]
  %at = getelementptr %Launch, ptr %launches, i64 %position
  %partly = insertvalue %Job zeroinitializer, ptr %at, 0
  %fresh = insertvalue %Job %partly, ptr %frame, 1
  store %Job %fresh, ptr %job
  %launch = load %Launch, ptr %at
  %shares = extractvalue %Launch %launch, 3
  %wide = icmp ugt i64 %shares, 1
  br i1 %wide, label %together, label %alone
together:
  call void %parallel(ptr @work, ptr %job, i32 %threads, i32 0)
  br label %check
alone:
  call void @work(ptr %job)
  br label %check
check:
  %code = load i64, ptr %status
  %failed = icmp ne i64 %code, 0
  br i1 %failed, label %done, label %good
good:
  %following = add i64 %position, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %next, label %done
done:
  ret i64 %position
}}

; Gives the position of the last launch that ran. Other users of OpenMP in the process get their setting back.
define i64 @run(ptr %launches, i64 %count, ptr %frame, ptr %openmp) nounwind {{
entry:
  %absent = icmp eq ptr %openmp, null
  br i1 %absent, label %plain, label %threaded
plain:
  %last = call i64 @run_each(ptr %launches, i64 %count, ptr %frame, ptr null, i32 1)
  ret i64 %last
threaded:
  %table = load %OpenMP, ptr %openmp
  %parallel = extractvalue %OpenMP %table, 0
  %get = extractvalue %OpenMP %table, 1
  %set = extractvalue %OpenMP %table, 2
  %wanted = extractvalue %OpenMP %table, 3
  %threads = trunc i64 %wanted to i32
  %before = call i32 %get()
  %reached = call i64 @run_each(ptr %launches, i64 %count, ptr %frame, ptr %parallel, i32 %threads)
  call void %set(i32 %before)
  ret i64 %reached
}}

; dnnl_memory_create, dnnl_primitive_execute, dnnl_memory_destroy, engine, primitive, the number of operands,
; omp_set_num_threads or null, the threads that the primitive was made for
%Call = type {{ ptr, ptr, ptr, ptr, ptr, i64, ptr, i64 }}
%Operand = type {{ i64, ptr, i64, i64 }}   ; role, descriptor, slot, offset
%Bound = type {{ i32, ptr }}               ; dnnl_exec_arg_t

; A launch function for oneDNN. Memory objects are made for each call, so threads can share a plan.
define void @library_call(ptr %arguments, ptr %frame, i64 %begin, i64 %end) nounwind {{
entry:
  %bound = alloca [{MOST_LIBRARY_ARGUMENTS} x %Bound]
  %call = load %Call, ptr %arguments
  %create = extractvalue %Call %call, 0
  %execute = extractvalue %Call %call, 1
  %destroy = extractvalue %Call %call, 2
  %engine = extractvalue %Call %call, 3
  %primitive = extractvalue %Call %call, 4
  %count = extractvalue %Call %call, 5
  %set = extractvalue %Call %call, 6
  %wanted = extractvalue %Call %call, 7
  %operands = getelementptr %Call, ptr %arguments, i64 1
  %absent = icmp eq ptr %set, null
  br i1 %absent, label %bind, label %choose_threads
choose_threads:
  %threads = trunc i64 %wanted to i32
  call void %set(i32 %threads)
  br label %bind
bind:
  %position = phi i64 [0, %entry], [0, %choose_threads], [%following, %bind]
  %at = getelementptr %Operand, ptr %operands, i64 %position
  %operand = load %Operand, ptr %at
  %wide_role = extractvalue %Operand %operand, 0
  %descriptor = extractvalue %Operand %operand, 1
  %slot = extractvalue %Operand %operand, 2
  %offset = extractvalue %Operand %operand, 3
  %cell = getelementptr ptr, ptr %frame, i64 %slot
  %base = load ptr, ptr %cell
  %data = getelementptr i8, ptr %base, i64 %offset
  %role = trunc i64 %wide_role to i32
  %pair = getelementptr %Bound, ptr %bound, i64 %position
  %unbound = insertvalue %Bound zeroinitializer, i32 %role, 0
  store %Bound %unbound, ptr %pair
  %memory = getelementptr %Bound, ptr %pair, i64 0, i32 1
  call i32 %create(ptr %memory, ptr %descriptor, ptr %engine, ptr %data)
  %following = add i64 %position, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %bind, label %run
run:
  %stream_cell = getelementptr ptr, ptr %frame, i64 {STREAM}
  %stream = load ptr, ptr %stream_cell
  %narrow_count = trunc i64 %count to i32
  %result = call i32 %execute(ptr %primitive, ptr %stream, i32 %narrow_count, ptr %bound)
  %failed = icmp ne i32 %result, 0
  %code = select i1 %failed, i64 {LIBRARY_FAILED}, i64 0
  %status = getelementptr i64, ptr %frame, i64 {STATUS}
  store i64 %code, ptr %status
  br label %release
release:
  %left = phi i64 [%count, %run], [%previous, %release]
  %previous = sub i64 %left, 1
  %holder = getelementptr %Bound, ptr %bound, i64 %previous, i32 1
  %made = load ptr, ptr %holder
  call i32 %destroy(ptr %made)
  %any = icmp ugt i64 %previous, 0
  br i1 %any, label %release, label %done
done:
  ret void
}}
"""

LaunchFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


class Driver(NamedTuple):
    resolve: Any
    run: Any
    library_call: int
    code: jit.Code


@functools.cache
def driver() -> Driver:
    probe = np.empty(1)
    if ctypes.c_void_p.from_address(id(probe) + _DATA_POINTER).value != probe.ctypes.data:
        raise RuntimeError("this Python does not lay NumPy arrays out as CPython does; set GLUEBALL_COMPILE=never")
    code = jit.load("driver", lambda: _SOURCE, ["resolve", "run", "library_call"])
    pointer, word = ctypes.c_void_p, ctypes.c_int64
    resolve = ctypes.PYFUNCTYPE(None, pointer, word)(code.addresses["resolve"])
    run = ctypes.CFUNCTYPE(word, pointer, word, pointer, pointer)(code.addresses["run"])
    return Driver(resolve, run, code.addresses["library_call"], code)
