"""How threads share a launch, as LLVM IR: the caller announces it, and whoever turns up claims shares of it.

The caller claims shares too, and waits only for those that others have begun. A helper that is asleep, or whose core
another process has, therefore delays nobody.
"""

import enum

from glueball.backends.cpu.processor import CACHE_LINE

LINE = CACHE_LINE // 8  # words in a cache line; what different threads write lies in different lines
MOST_SHARES = 256
_SHARE_BITS = 16

# A waiting thread offers its core to others after this many polls. The caller waits longer: it alone must go on.
_HELPER_POLLS, _CALLER_POLLS = 1 << 6, 1 << 15
_POLLS_BEFORE_SLEEP = 1 << 15  # about a millisecond, which bridges the Python between the plans of a training step


class Team(enum.IntEnum):
    """The words of the one table through which the threads meet."""

    ANNOUNCED = 0  # the launch's serial number and then its count of shares, so that one load gives both
    CALL = 1
    FRAME = 2
    UNFINISHED = LINE
    BUSY = 2 * LINE  # some caller has the helpers
    THREADS = 3 * LINE
    YIELD = 3 * LINE + 1  # this and the next two are functions
    SLEEP = 3 * LINE + 2
    WAKE = 3 * LINE + 3
    HELPERS = 3 * LINE + 4  # how many have been started
    CLAIMS = 4 * LINE  # a line for each share: the last announcement under which it was claimed
    SEATS = (4 + MOST_SHARES) * LINE  # a line for each helper


class Seat(enum.IntEnum):
    TEAM = 0
    NUMBER = 1
    LOCK = 2
    ASLEEP = 3


def pause(triple: str) -> str:
    """The function that tells the processor of a busy wait. Nothing else here differs between processors."""
    declaration, call = "", ""
    if triple.startswith("x86_64"):
        declaration, call = "declare void @llvm.x86.sse2.pause()", "call void @llvm.x86.sse2.pause()"
    elif triple.startswith(("aarch64", "arm64")):
        declaration, call = "declare void @llvm.aarch64.hint(i32)", "call void @llvm.aarch64.hint(i32 1)"
    return f"{declaration}\ndefine internal void @pause() nounwind {{\n  {call}\n  ret void\n}}\n"


def cells(table: str, *words: enum.IntEnum) -> str:
    """Instructions that give each word's address the word's name."""
    return "\n  ".join(f"%{word.name} = getelementptr i64, ptr %{table}, i64 {word.value}" for word in words)


SOURCE = f"""
declare i64 @llvm.umax.i64(i64, i64)
declare i64 @llvm.umin.i64(i64, i64)

%Call = type {{ ptr, ptr, i64, i64, i64 }}   ; function, arguments, units, shares, work

; One round of a busy wait. `patience` is a power of two.
define internal void @wait(ptr %team, i64 %polls, i64 %patience) nounwind {{
entry:
  {cells("team", Team.YIELD)}
  call void @pause()
  %mask = sub i64 %patience, 1
  %beat = and i64 %polls, %mask
  %due = icmp eq i64 %beat, %mask
  br i1 %due, label %offer, label %done
offer:
  %yield = load ptr, ptr %YIELD
  call i32 %yield()
  br label %done
done:
  ret void
}}

define internal void @run_share(ptr %at, ptr %frame, i64 %share) nounwind {{
  %call = load %Call, ptr %at
  %function = extractvalue %Call %call, 0
  %arguments = extractvalue %Call %call, 1
  %units = extractvalue %Call %call, 2
  %shares = extractvalue %Call %call, 3
  %low = mul i64 %share, %units
  %high = add i64 %low, %units
  %begin = udiv i64 %low, %shares
  %end = udiv i64 %high, %shares
  call void %function(ptr %arguments, ptr %frame, i64 %begin, i64 %end)
  ret void
}}

; Each thread begins at a share of its own, so that it finds its part of the data in its own cache.
; A claim succeeds only while the launch is unfinished, and so only while the table still describes it.
define internal void @claim_shares(ptr %team, i64 %announced, i64 %number) nounwind {{
entry:
  {cells("team", Team.CALL, Team.FRAME, Team.UNFINISHED, Team.THREADS, Team.CLAIMS)}
  %shares = and i64 %announced, {(1 << _SHARE_BITS) - 1}
  %threads = load i64, ptr %THREADS
  %span = call i64 @llvm.umax.i64(i64 %shares, i64 %threads)
  %scaled = mul i64 %number, %span
  %first = udiv i64 %scaled, %threads
  %wanted = icmp ult i64 %first, %shares
  br i1 %wanted, label %look, label %done
look:
  %share = phi i64 [%first, %entry], [%following, %next]
  %claim = getelementptr [{LINE} x i64], ptr %CLAIMS, i64 %share
  %seen = load atomic i64, ptr %claim monotonic, align 8
  %free = icmp ult i64 %seen, %announced
  br i1 %free, label %try, label %next
try:
  %before = atomicrmw umax ptr %claim, i64 %announced acq_rel
  %won = icmp ult i64 %before, %announced
  br i1 %won, label %work, label %next
work:
  %call = load ptr, ptr %CALL
  %frame = load ptr, ptr %FRAME
  call void @run_share(ptr %call, ptr %frame, i64 %share)
  atomicrmw sub ptr %UNFINISHED, i64 1 release
  br label %next
next:
  %above = add i64 %share, 1
  %wraps = icmp eq i64 %above, %shares
  %following = select i1 %wraps, i64 0, i64 %above
  %round = icmp eq i64 %following, %first
  br i1 %round, label %done, label %look
done:
  ret void
}}

; The life of a helper.
define void @serve(ptr %seat) nounwind {{
entry:
  {cells("seat", *Seat)}
  %team = load ptr, ptr %TEAM
  %number = load i64, ptr %NUMBER
  %lock = load ptr, ptr %LOCK
  {cells("team", Team.ANNOUNCED, Team.SLEEP)}
  %sleep = load ptr, ptr %SLEEP
  br label %poll
poll:
  %known = phi i64 [0, %entry], [%announced, %work], [%known, %idle], [%known, %rest]
  %polls = phi i64 [0, %entry], [0, %work], [%more, %idle], [0, %rest]
  %announced = load atomic i64, ptr %ANNOUNCED acquire, align 8
  %new = icmp ne i64 %announced, %known
  br i1 %new, label %work, label %idle
work:
  call void @claim_shares(ptr %team, i64 %announced, i64 %number)
  ; If another process wants this core, it gets it now, and not in the middle of a share that the caller waits for.
  call void @wait(ptr %team, i64 0, i64 1)
  br label %poll
idle:
  call void @wait(ptr %team, i64 %polls, i64 {_HELPER_POLLS})
  %more = add i64 %polls, 1
  %patient = icmp ult i64 %more, {_POLLS_BEFORE_SLEEP}
  br i1 %patient, label %poll, label %rest
rest:
  store atomic i64 1, ptr %ASLEEP seq_cst, align 8
  call i32 %sleep(ptr %lock, i32 1)
  br label %poll
}}

define internal void @wake_helpers(ptr %team, i64 %wanted) nounwind {{
entry:
  {cells("team", Team.HELPERS, Team.SEATS, Team.WAKE)}
  %helpers = load i64, ptr %HELPERS
  %count = call i64 @llvm.umin.i64(i64 %helpers, i64 %wanted)
  br label %head
head:
  %index = phi i64 [0, %entry], [%following, %look], [%following, %rouse]
  %more = icmp ult i64 %index, %count
  br i1 %more, label %look, label %done
look:
  %following = add i64 %index, 1
  %seat = getelementptr [{LINE} x i64], ptr %SEATS, i64 %index
  {cells("seat", Seat.LOCK, Seat.ASLEEP)}
  %state = load atomic i64, ptr %ASLEEP acquire, align 8
  %asleep = icmp ne i64 %state, 0
  br i1 %asleep, label %rouse, label %head
rouse:
  store atomic i64 0, ptr %ASLEEP seq_cst, align 8
  %lock = load ptr, ptr %LOCK
  %wake = load ptr, ptr %WAKE
  call void %wake(ptr %lock)
  br label %head
done:
  ret void
}}

; Runs one launch with the helpers, which the caller has.
define internal void @share_out(ptr %team, ptr %call, ptr %frame, i64 %shares) nounwind {{
entry:
  {cells("team", Team.ANNOUNCED, Team.CALL, Team.FRAME, Team.UNFINISHED)}
  %last = load atomic i64, ptr %ANNOUNCED monotonic, align 8
  %filled = or i64 %last, {(1 << _SHARE_BITS) - 1}
  %serial = add i64 %filled, 1
  %announced = or i64 %serial, %shares
  store atomic i64 %shares, ptr %UNFINISHED monotonic, align 8
  store ptr %call, ptr %CALL
  store ptr %frame, ptr %FRAME
  store atomic i64 %announced, ptr %ANNOUNCED release, align 8
  %others = sub i64 %shares, 1
  call void @wake_helpers(ptr %team, i64 %others)
  call void @claim_shares(ptr %team, i64 %announced, i64 0)
  br label %poll
poll:
  %polls = phi i64 [0, %entry], [%more, %idle]
  %unfinished = load atomic i64, ptr %UNFINISHED acquire, align 8
  %over = icmp eq i64 %unfinished, 0
  br i1 %over, label %done, label %idle
idle:
  call void @wait(ptr %team, i64 %polls, i64 {_CALLER_POLLS})
  %more = add i64 %polls, 1
  br label %poll
done:
  ret void
}}
"""
