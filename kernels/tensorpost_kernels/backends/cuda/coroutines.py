"""A card's kernel on this processor: each thread is a coroutine, which pauses at a shuffle or a barrier.

Each warp runs as far ahead of the next as barriers allow, first to last in even blocks and last to first in odd ones,
so a missing barrier spoils the result.
"""

import ctypes
import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tensorpost_kernels.codegen import compiler, ir
from tensorpost_kernels.codegen.ir import Index, Value, Variable, constant, loop, repeat_while, select, when
from tensorpost_kernels.codegen.vectors import Pointer

from .card import THREADS, WARP, CardError

# The words of a launch's state. After the kernel's arguments come the spans of memory that it may touch.
_FAULT, _BLOCK, _THREAD, _FRAME, _SPANS, _EVENT, _VALUE, _PARTNER, _ARGUMENTS = range(9)
_NEW, _DONE, _SHUFFLE, _BARRIER = range(4)
_FAULTS = {
    1: "a thread touched memory outside its tensors, or at a misaligned address",
    2: "only some threads of a warp reached a shuffle or a barrier",
    3: "only some warps of a block reached a barrier",
    4: "a thread's variables do not fit in the simulator",
}
_FRAME_BYTES = 4096
POISON = 0xFF  # NaN in every float dtype

_SHARED = re.compile(r"^@(shared\.\d+) = .*\[(\d+) x i8\].*$", re.MULTILINE)
_ACCESS = re.compile(r"^(.*)ptr addrspace\(\d\) (%\w+), align (\d+)$", re.MULTILINE)
_REGISTER = re.compile(r"call i32 @llvm\.nvvm\.read\.ptx\.sreg\.(\w+)\.x\(\)")
_MEETING = re.compile(r"^(?:(%\w+) = )?call \w+ @llvm\.nvvm\.(?:bar|shfl).*\((.*)\)$", re.MULTILINE)

_SUPPORT = f"""
@nowhere = internal global [16 x i8] zeroinitializer, align 16
define internal i64 @get(ptr %state, i64 %at) {{
  %slot = getelementptr i64, ptr %state, i64 %at  %word = load i64, ptr %slot  ret i64 %word }}
define internal i32 @get32(ptr %state, i64 %at) {{
  %word = call i64 @get(ptr %state, i64 %at)  %half = trunc i64 %word to i32  ret i32 %half }}
define internal void @set(ptr %state, i64 %at, i32 %half) {{
  %slot = getelementptr i64, ptr %state, i64 %at  %word = zext i32 %half to i64  store i64 %word, ptr %slot  ret void }}
define internal ptr @checked(ptr %state, ptr %pointer, i64 %width) noinline {{
start:
  %first = ptrtoint ptr %pointer to i64  %end = add i64 %first, %width  %spans = call i64 @get(ptr %state, i64 {_SPANS})
  %rest = urem i64 %first, %width  %aligned = icmp eq i64 %rest, 0  br i1 %aligned, label %look, label %fault
look:
  %at = phi i64 [%spans, %start], [%next, %miss]  %second = add i64 %at, 1  %next = add i64 %at, 2
  %low = call i64 @get(ptr %state, i64 %at)  %high = call i64 @get(ptr %state, i64 %second)
  %above = icmp uge i64 %first, %low  %below = icmp ule i64 %end, %high  %inside = and i1 %above, %below
  br i1 %inside, label %fine, label %miss
miss:
  %last = icmp eq i64 %high, 0  br i1 %last, label %fault, label %look
fault:
  call void @set(ptr %state, i64 {_FAULT}, i32 1)  ret ptr @nowhere
fine:
  ret ptr %pointer }}
"""
_BEGIN = f"""define void @entry(ptr %state) nounwind presplitcoroutine {{
%id = call token @llvm.coro.id(i32 64, ptr null, ptr null, ptr null)
%size = call i64 @llvm.coro.size.i64()  %fits = icmp ule i64 %size, {_FRAME_BYTES}
%room.slot = getelementptr i64, ptr %state, i64 {_FRAME}  %room = load ptr, ptr %room.slot
VARIABLES
br i1 %fits, label %begin, label %overflow
overflow:
call void @set(ptr %state, i64 {_FAULT}, i32 4)  ret void
begin:
%frame = call ptr @llvm.coro.begin(token %id, ptr %room)
store ptr %frame, ptr %room.slot  ; or LLVM would take the frame for its own, and drop all stores to it"""
_END = f"""call void @set(ptr %state, i64 {_EVENT}, i32 {_DONE})
%final = call i8 @llvm.coro.suspend(token none, i1 true)  br label %pause
pause:
call void @llvm.coro.end(ptr null, i1 false, token none)  ret void"""


def _checked(access: re.Match[str]) -> str:
    before, address, width = access.groups()
    check = f"{address}.checked = call ptr @checked(ptr %state, ptr {address}, i64 {width})"
    return f"{check}\n{before}ptr {address}.checked, align {width}"


def _pause(meeting: re.Match[str]) -> str:
    result, arguments, label = meeting[1], meeting[2].split(", "), f"resume{meeting.start()}"
    told = {_EVENT: f"i32 {_SHUFFLE}", _VALUE: arguments[1], _PARTNER: arguments[2]} if result else {}
    lines = [
        f"call void @set(ptr %state, i64 {at}, {word})" for at, word in ({_EVENT: f"i32 {_BARRIER}"} | told).items()
    ]
    lines += [f"%{label}.why = call i8 @llvm.coro.suspend(token none, i1 false)"]
    lines += [f"switch i8 %{label}.why, label %pause [i8 0, label %{label}]", f"{label}:"]
    return "\n".join(lines + ([f"{result} = call i32 @get32(ptr %state, i64 {_VALUE})"] if result else []))


class Coroutine(NamedTuple):
    address: int
    shared_bytes: list[int]

    @classmethod
    def compile(cls, source: str) -> "Coroutine":
        """Shared arrays become further arguments, every access is checked, and NVIDIA's intrinsics become pauses."""
        arrays = _SHARED.findall(source)
        source = re.sub(r"declare .* @llvm\.nvvm\..*", "", _SHARED.sub("", source)).replace("@shared.", "%shared.")
        source = _MEETING.sub(_pause, _ACCESS.sub(_checked, source)).replace("ret void", _END)
        registers = {"tid": _THREAD, "ctaid": _BLOCK}
        source = _REGISTER.sub(lambda read: f"call i32 @get32(ptr %state, i64 {registers[read[1]]})", source)
        declarations, parameters, body = re.split(r"define void @entry\((.*)\) nounwind \{", source)
        names = re.findall(r"%\w+", parameters) + [f"%{name}.at" for name, _ in arrays]
        prologue = [f"{name} = call i64 @get(ptr %state, i64 {at})" for at, name in enumerate(names, _ARGUMENTS)]
        prologue += [f"%{name} = inttoptr i64 %{name}.at to ptr" for name, _ in arrays]
        variable = re.compile(r"^.* = alloca .*$", re.MULTILINE)
        begin = _BEGIN.replace("VARIABLES", "\n".join(variable.findall(body)))
        body = re.sub(r" addrspace\(\d\)", "", variable.sub("", body))
        address = compiler.load("\n".join([declarations, _SUPPORT, begin, *prologue, body]))
        return cls(address, [int(nbytes) for _, nbytes in arrays])

    def run(self, blocks: int, words: Sequence[int], spans: Sequence[tuple[int, int]]) -> None:
        """`spans` are the first and the end address of each piece of memory that the kernel may touch."""
        shared = np.empty((len(self.shared_bytes), max([0, *self.shared_bytes]) + 64), np.uint8)
        starts = [row.ctypes.data + -row.ctypes.data % 16 for row in shared]
        spans = [*spans, *((start, start + nbytes) for start, nbytes in zip(starts, self.shared_bytes, strict=True))]
        state = np.array([*[0] * _ARGUMENTS, *words, *starts, *(end for span in spans for end in span), 0, 0], np.int64)
        state[_SPANS] = _ARGUMENTS + len(words) + len(starts)
        frames = np.empty(THREADS * _FRAME_BYTES + 64, np.uint8)
        first_frame = frames.ctypes.data + -frames.ctypes.data % 64
        _scheduler()(state.ctypes.data, self.address, blocks, first_frame, shared.ctypes.data, shared.size)
        if state[_FAULT]:
            raise CardError(f"in block {state[_BLOCK]}, {_FAULTS[state[_FAULT]]}")


@cache
def _scheduler() -> "ctypes._CFunctionType":
    words = [Value("int64", 1, f"%word{at}") for at in range(6)]
    source = ir.trace(", ".join(map(str, words)), lambda: _schedule(*words))
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(words))(compiler.load(source))


def _schedule(
    state_at: Value, kernel: Value, blocks: Value, frames: Value, shared_at: Value, shared_bytes: Value
) -> None:
    state, shared = Pointer.at(state_at), Pointer.at(shared_at, "uint8")
    events, sent, partners, replies = (Pointer("int64", ir.stack_slot(f"[{THREADS} x i64]")) for _ in range(4))

    def is_sound() -> Value:
        return state[_FAULT].equals(0)

    def require_alike(first: Index, stop: Index, step: int, fault: int) -> None:
        for thread in loop(first, stop, step):
            with when(events[thread].differs(events[first]) & is_sound()):
                state[_FAULT] = constant(fault)

    def run_thread(thread: Value) -> None:
        frame, is_new = frames + thread * _FRAME_BYTES, events[thread].equals(_NEW)
        state[_THREAD], state[_FRAME], state[_VALUE] = thread, frame, replies[thread]
        with when(is_new):
            ir.do(f"call void {Pointer.at(kernel).name}({state})")
        with when(~is_new):
            ir.call("llvm.coro.resume", "void", Pointer.at(frame))
        events[thread], sent[thread], partners[thread] = state[_EVENT], state[_VALUE], state[_PARTNER]

    def run_warp(first: Value) -> None:
        """Up to its next barrier, or to its end."""
        goes_on = Variable(is_sound())
        with repeat_while(lambda: goes_on.value):
            for thread in loop(first, first + WARP):
                run_thread(thread)
            require_alike(first, first + WARP, 1, fault=2)
            for thread in loop(first, first + WARP):
                replies[thread] = sent[thread ^ (partners[thread] & (WARP - 1))]
            goes_on.value = events[first].equals(_SHUFFLE) & is_sound()

    for block in loop(blocks):
        with when(is_sound()):
            state[_BLOCK] = block
            for byte in loop(shared_bytes):
                shared[byte] = constant(POISON)
            for thread in loop(THREADS):
                events[thread] = replies[thread] = constant(_NEW)
            with repeat_while(lambda: events[0].differs(_DONE) & is_sound()):
                for first in loop(0, THREADS, WARP):
                    run_warp(select((block & 1).equals(0), first, THREADS - WARP - first))
                require_alike(0, THREADS, WARP, fault=3)
