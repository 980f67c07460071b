"""The native side of a plan: it runs many launches behind one call from Python, without the GIL."""

import ctypes
import functools
from typing import Any, NamedTuple

import numpy as np

from glueball.backends.cpu.llvm import jit, team
from glueball.backends.cpu.llvm.arguments import FIRST_SLOT, POSITION, STATUS
from glueball.backends.cpu.llvm.team import Team, cells

# A NumPy array keeps its data pointer right after the object's header; its C API inlines this offset everywhere.
_DATA_POINTER, _TYPE_POINTER, _FIRST_ITEM = object.__basicsize__, object.__basicsize__ - 8, tuple.__basicsize__

# After this much work, some hundredths or tenths of a second, Python gets a turn to answer Ctrl-C.
WORK_PER_TURN = 1 << 29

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

; Makes the calls from the frame's position up to `end`, or until one fails or it is Python's turn. If another of the
; program's threads has the helpers, this one works alone: more threads than cores would gain nothing.
define void @run(ptr %calls, i64 %end, ptr %frame, ptr %team) nounwind {{
entry:
  {cells("team", Team.BUSY)}
  %status_cell = getelementptr i64, ptr %frame, i64 {STATUS}
  %position_cell = getelementptr i64, ptr %frame, i64 {POSITION}
  br label %next
next:
  %worked = phi i64 [0, %entry], [%total, %together], [%total, %alone]
  %position = load i64, ptr %position_cell
  %status = load i64, ptr %status_cell
  %more = icmp ult i64 %position, %end
  %sound = icmp eq i64 %status, 0
  %early = icmp ult i64 %worked, {WORK_PER_TURN}
  %due = and i1 %more, %early
  %goes_on = and i1 %due, %sound
  br i1 %goes_on, label %fetch, label %done
fetch:
  %following = add i64 %position, 1
  store i64 %following, ptr %position_cell
  %call = getelementptr %Call, ptr %calls, i64 %position
  %shares_cell = getelementptr %Call, ptr %call, i64 0, i32 3
  %shares = load i64, ptr %shares_cell
  %work_cell = getelementptr %Call, ptr %call, i64 0, i32 4
  %work = load i64, ptr %work_cell
  %total = add i64 %worked, %work
  %wide = icmp ugt i64 %shares, 1
  br i1 %wide, label %ask, label %alone
ask:
  %was_busy = atomicrmw xchg ptr %BUSY, i64 1 acquire
  %free = icmp eq i64 %was_busy, 0
  br i1 %free, label %together, label %alone
together:
  call void @share_out(ptr %team, ptr %call, ptr %frame, i64 %shares)
  store atomic i64 0, ptr %BUSY release, align 8
  br label %next
alone:
  %share = phi i64 [0, %fetch], [0, %ask], [%later, %alone]
  call void @run_share(ptr %call, ptr %frame, i64 %share)
  %later = add i64 %share, 1
  %left = icmp ult i64 %later, %shares
  br i1 %left, label %alone, label %next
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
"""


def source(triple: str) -> str:
    return team.pause(triple) + _SOURCE


class Driver(NamedTuple):
    resolve: Any
    run: Any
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
    code = jit.load("driver", lambda: source(jit.HOST), ["resolve", "run", "steer", "serve"])
    pointer, word = ctypes.c_void_p, ctypes.c_int64
    resolve = ctypes.PYFUNCTYPE(word, pointer, ctypes.py_object, word, ctypes.py_object)(code.addresses["resolve"])
    run = ctypes.CFUNCTYPE(None, pointer, word, pointer, pointer)(code.addresses["run"])
    return Driver(resolve, run, code.addresses["steer"], code.addresses["serve"], code)
