"""The native side of a plan: it runs many launches behind one call from Python, without the GIL."""

import ctypes
import functools
from typing import Any, NamedTuple

import numpy as np

from glueball.backends.cpu.llvm import jit, team
from glueball.backends.cpu.llvm.arguments import FIRST_SLOT, LIBRARY_FAILED, POSITION, STATUS, STREAM
from glueball.backends.cpu.llvm.team import Team, cells

MOST_LIBRARY_ARGUMENTS = 8

# A NumPy array keeps its data pointer right after the object's header; its C API inlines this offset everywhere.
_DATA_POINTER, _TYPE_POINTER, _FIRST_ITEM = object.__basicsize__, object.__basicsize__ - 8, tuple.__basicsize__

_SOURCE = f"""
{team.SOURCE}
; Fills the frame's slots with the data addresses of a tuple of arrays. False if an item is of another type.
define i64 @resolve(ptr %frame, ptr %tuple, i64 %count, ptr %ndarray) nounwind {{
entry:
  %items = getelementptr i8, ptr %tuple, i64 {_FIRST_ITEM}
  %slots = getelementptr ptr, ptr %frame, i64 {FIRST_SLOT}
  br label %next
next:
  %index = phi i64 [0, %entry], [%following, %fill]
  %item = getelementptr ptr, ptr %items, i64 %index
  %object = load ptr, ptr %item
  %type_field = getelementptr i8, ptr %object, i64 {_TYPE_POINTER}
  %type = load ptr, ptr %type_field
  %plain = icmp eq ptr %type, %ndarray
  br i1 %plain, label %fill, label %refuse
fill:
  %field = getelementptr i8, ptr %object, i64 {_DATA_POINTER}
  %data = load ptr, ptr %field
  %slot = getelementptr ptr, ptr %slots, i64 %index
  store ptr %data, ptr %slot
  %following = add i64 %index, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %next, label %done
refuse:
  ret i64 0
done:
  ret i64 1
}}

%Run = type {{ ptr, i64, ptr, ptr }}   ; calls, the position to stop at, frame, team

; Makes the calls from the frame's position on, until one fails. A caller that has the helpers (`leading`) stops
; before a call that uses OpenMP itself; any other stops before one that wants helpers, unless it works `alone`.
define internal i1 @proceed(ptr %at, i1 %leading, i1 %alone) nounwind {{
entry:
  %run = load %Run, ptr %at
  %calls = extractvalue %Run %run, 0
  %end = extractvalue %Run %run, 1
  %frame = extractvalue %Run %run, 2
  %team = extractvalue %Run %run, 3
  %status_cell = getelementptr i64, ptr %frame, i64 {STATUS}
  %position_cell = getelementptr i64, ptr %frame, i64 {POSITION}
  br label %next
next:
  %position = load i64, ptr %position_cell
  %status = load i64, ptr %status_cell
  %more = icmp ult i64 %position, %end
  %sound = icmp eq i64 %status, 0
  %goes_on = and i1 %more, %sound
  br i1 %goes_on, label %fetch, label %over
fetch:
  %cell = getelementptr %Call, ptr %calls, i64 %position
  %call = load %Call, ptr %cell
  %shares = extractvalue %Call %call, 3
  %openmp = extractvalue %Call %call, 4
  %wide = icmp ugt i64 %shares, 1
  %apart = icmp ne i64 %openmp, 0
  %wants_help = select i1 %alone, i1 false, i1 %wide
  %stops = select i1 %leading, i1 %apart, i1 %wants_help
  br i1 %stops, label %paused, label %make
make:
  %following = add i64 %position, 1
  store i64 %following, ptr %position_cell
  %together = and i1 %leading, %wide
  br i1 %together, label %shared, label %in_turn
shared:
  call void @share_out(ptr %team, ptr %cell, ptr %frame, i64 %shares)
  br label %next
in_turn:
  %share = phi i64 [0, %make], [%later, %in_turn]
  call void @run_share(ptr %cell, ptr %frame, i64 %share)
  %later = add i64 %share, 1
  %left = icmp ult i64 %later, %shares
  br i1 %left, label %in_turn, label %next
paused:
  ret i1 true
over:
  ret i1 false
}}

; One parallel region spans as many calls as it can, since its end waits for every thread.
define internal void @region(ptr %run) nounwind {{
entry:
  %team_cell = getelementptr %Run, ptr %run, i64 0, i32 3
  %team = load ptr, ptr %team_cell
  {cells("team", Team.DISMISSED, Team.OPENMP_THREAD_NUMBER)}
  %ask = load ptr, ptr %OPENMP_THREAD_NUMBER
  %narrow = call i32 %ask()
  %number = zext i32 %narrow to i64
  %first = icmp eq i64 %number, 0
  br i1 %first, label %lead, label %follow
lead:
  call i1 @proceed(ptr %run, i1 true, i1 false)
  store atomic i64 1, ptr %DISMISSED monotonic, align 8
  ret void
follow:
  call void @help(ptr %team, i64 %number, ptr %DISMISSED, i64 -1)
  ret void
}}

define void @run(ptr %calls, i64 %end, ptr %frame, ptr %team) nounwind {{
entry:
  %run = alloca %Run
  %with_calls = insertvalue %Run poison, ptr %calls, 0
  %with_end = insertvalue %Run %with_calls, i64 %end, 1
  %with_frame = insertvalue %Run %with_end, ptr %frame, 2
  %whole = insertvalue %Run %with_frame, ptr %team, 3
  store %Run %whole, ptr %run
  {cells("team", Team.BUSY, Team.DISMISSED, Team.THREADS, Team.OPENMP_PARALLEL)}
  br label %serial
serial:
  %wants_help = call i1 @proceed(ptr %run, i1 false, i1 false)
  br i1 %wants_help, label %ask, label %done
ask:
  %was_busy = atomicrmw xchg ptr %BUSY, i64 1 acquire
  %free = icmp eq i64 %was_busy, 0
  br i1 %free, label %choose, label %alone
alone:   ; another of the program's threads has the helpers, and more threads than cores would gain nothing
  call i1 @proceed(ptr %run, i1 false, i1 true)
  br label %done
choose:
  %parallel = load atomic ptr, ptr %OPENMP_PARALLEL acquire, align 8
  %own = icmp eq ptr %parallel, null
  br i1 %own, label %with_own, label %with_openmp
with_own:
  call i1 @proceed(ptr %run, i1 true, i1 false)
  br label %give_back
with_openmp:
  store atomic i64 0, ptr %DISMISSED monotonic, align 8
  %wide_threads = load i64, ptr %THREADS
  %threads = trunc i64 %wide_threads to i32
  call void %parallel(ptr @region, ptr %run, i32 %threads, i32 0)
  br label %give_back
give_back:
  store atomic i64 0, ptr %BUSY release, align 8
  br label %serial
done:
  ret void
}}

; A launch function that steers loops. Its arguments are a word of the frame, a distance, a count, and that many
; assignments `frame[a] = frame[b] + c`. After those, the run goes back by the distance unless the word is 0.
define void @steer(ptr %arguments, ptr %frame, i64 %begin, i64 %end) nounwind {{
entry:
  %header = load [3 x i64], ptr %arguments
  %tested = extractvalue [3 x i64] %header, 0
  %distance = extractvalue [3 x i64] %header, 1
  %count = extractvalue [3 x i64] %header, 2
  br label %assign
assign:
  %index = phi i64 [1, %entry], [%following, %assign]
  %at = getelementptr [3 x i64], ptr %arguments, i64 %index
  %assignment = load [3 x i64], ptr %at
  %a = extractvalue [3 x i64] %assignment, 0
  %b = extractvalue [3 x i64] %assignment, 1
  %c = extractvalue [3 x i64] %assignment, 2
  %source = getelementptr i64, ptr %frame, i64 %b
  %value = load i64, ptr %source
  %sum = add i64 %value, %c
  %destination = getelementptr i64, ptr %frame, i64 %a
  store i64 %sum, ptr %destination
  %following = add i64 %index, 1
  %more = icmp ule i64 %following, %count
  br i1 %more, label %assign, label %decide
decide:
  %tested_cell = getelementptr i64, ptr %frame, i64 %tested
  %left = load i64, ptr %tested_cell
  %over = icmp eq i64 %left, 0
  %back = select i1 %over, i64 0, i64 %distance
  %position_cell = getelementptr i64, ptr %frame, i64 {POSITION}
  %position = load i64, ptr %position_cell
  %moved = sub i64 %position, %back
  store i64 %moved, ptr %position_cell
  ret void
}}

; dnnl_memory_create, dnnl_primitive_execute, dnnl_memory_destroy, engine, primitive, the number of operands,
; omp_set_num_threads or null, the threads that the primitive was made for, omp_get_max_threads
%Primitive = type {{ ptr, ptr, ptr, ptr, ptr, i64, ptr, i64, ptr }}
%Operand = type {{ i64, ptr, i64, i64 }}   ; role, descriptor, slot, offset
%Bound = type {{ i32, ptr }}               ; dnnl_exec_arg_t

; A launch function for oneDNN. Memory objects are made for each call, so threads can share a plan.
define void @library_call(ptr %arguments, ptr %frame, i64 %begin, i64 %end) nounwind {{
entry:
  %bound = alloca [{MOST_LIBRARY_ARGUMENTS} x %Bound]
  %call = load %Primitive, ptr %arguments
  %create = extractvalue %Primitive %call, 0
  %execute = extractvalue %Primitive %call, 1
  %destroy = extractvalue %Primitive %call, 2
  %engine = extractvalue %Primitive %call, 3
  %primitive = extractvalue %Primitive %call, 4
  %count = extractvalue %Primitive %call, 5
  %set = extractvalue %Primitive %call, 6
  %wanted = extractvalue %Primitive %call, 7
  %get = extractvalue %Primitive %call, 8
  %operands = getelementptr %Primitive, ptr %arguments, i64 1
  %absent = icmp eq ptr %set, null
  br i1 %absent, label %prepared, label %choose_threads
choose_threads:
  %found = call i32 %get()
  %threads = trunc i64 %wanted to i32
  call void %set(i32 %threads)
  br label %prepared
prepared:
  %before = phi i32 [0, %entry], [%found, %choose_threads]
  br label %bind
bind:
  %position = phi i64 [0, %prepared], [%following, %bind]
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
  br i1 %any, label %release, label %leave
leave:
  br i1 %absent, label %done, label %restore
restore:   ; other users of OpenMP in the process get their setting back
  call void %set(i32 %before)
  br label %done
done:
  ret void
}}
"""


class Driver(NamedTuple):
    resolve: Any
    run: Any
    library_call: int
    steer: int
    serve: int
    code: jit.Code


@functools.cache
def driver() -> Driver:
    probe = np.empty(1)
    holder = (probe,)
    places = (id(probe) + _DATA_POINTER, id(probe) + _TYPE_POINTER, id(holder) + _FIRST_ITEM)
    if [ctypes.c_void_p.from_address(at).value for at in places] != [probe.ctypes.data, id(np.ndarray), id(probe)]:
        raise RuntimeError("this Python does not lay NumPy arrays out as CPython does; set GLUEBALL_COMPILE=never")
    code = jit.load("driver", lambda: _SOURCE, ["resolve", "run", "library_call", "steer", "serve"])
    pointer, word = ctypes.c_void_p, ctypes.c_int64
    resolve = ctypes.PYFUNCTYPE(word, pointer, ctypes.py_object, word, ctypes.py_object)(code.addresses["resolve"])
    run = ctypes.CFUNCTYPE(None, pointer, word, pointer, pointer)(code.addresses["run"])
    return Driver(resolve, run, code.addresses["library_call"], code.addresses["steer"], code.addresses["serve"], code)
