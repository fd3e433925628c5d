"""The threads that share a kernel's tasks.

They live in native code, because waking a Python thread takes as long as a small kernel. Each has a mailbox. A caller
posts its job to every mailbox that is free, works on the job itself, and then takes back the posts that nobody picked
up. So callers never wait for each other, and a job is done even if no helper comes.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from tensorpost_kernels.codegen.compiler import load
from tensorpost_kernels.codegen.ir import (
    Index,
    Value,
    Variable,
    alike,
    call,
    compute,
    constant,
    do,
    loop,
    repeat_while,
    smaller,
    stack_slot,
    trace,
    when,
)
from tensorpost_kernels.codegen.vectors import Pointer
from tensorpost_kernels.runtime.locks import Lock
from tensorpost_kernels.runtime.machine import cpu

# A mailbox holds one of these, or a job's address: plus TAKEN once the helper works on it. The lock
# that the helper sleeps on comes next.
_IDLE, _ASLEEP, _TAKEN = 0, 2, 1
_LINE_WORDS = 16  # each mailbox and each share has its cache lines to itself
_MAX_SHARES = 64
_DATA_OFFSET = object.__basicsize__  # in NumPy's C interface, `data` comes right after the object's header
MAX_HELPERS = 1023
MAX_ARGUMENTS = 8192
# A waiting thread spins for some microseconds, and then offers its core to others between looks. A helper goes to sleep
# after about half a millisecond of that, which bridges the Python between two kernels.
_SPINS, _YIELDS = 500, 1500

_python = ctypes.PyDLL(None)
_python.PyThread_allocate_lock.restype = _python.PyMem_RawCalloc.restype = ctypes.c_void_p


def _atomic_load(cell: Pointer) -> Value:
    return Value("int64", 1, compute(f"load atomic i64, {cell} acquire, align 8"))


def _exchange(cell: Pointer, expected: Index, new: Index) -> Value:
    """Whether the cell held `expected`, and so now holds `new`."""
    outcome = compute(f"cmpxchg {cell}, {alike(expected)[0]}, {alike(new)[0]} acq_rel acquire")
    return Value("bool", 1, compute(f"extractvalue {{i64, i1}} {outcome}, 1"))


def _pause(spins: Variable) -> None:
    if cpu().is_x86:
        call("llvm.x86.sse2.pause", "void")
    spins.value += 1
    with when(spins.value > _SPINS):
        call("sched_yield", "i32")


def _call_address(address: Value, *arguments: object) -> None:
    do(f"call void {Pointer.at(address).name}({', '.join(map(str, arguments))})")


def _work(job: Pointer, worker: Value) -> None:
    """A job is a kernel, its arguments and a number of shares, and then each share: its next task, and its end.

    A worker does its own share and then helps with the others. Shares are the same from kernel to kernel, so a core
    mostly reads what it wrote itself, and neighbouring tasks seldom write to one cache line from two cores.
    """
    kernel, arguments, shares = job[0], job[1], job[2]
    for turn in loop(shares):
        share = job + (1 + (worker + turn) % shares) * _LINE_WORDS
        task = Variable(_claim(share))
        with repeat_while(lambda: task.value < share[1]):  # noqa: B023
            _call_address(kernel, arguments, task.value, worker)
            task.value = _claim(share)


def _claim(share: Pointer) -> Value:
    return Value("int64", 1, compute(f"atomicrmw add {share}, i64 1 monotonic"))


def _play() -> None:
    """Run a list of tapes, which `replay.py` describes.

    A tape is a list of launches that ends in 0. Each is a kernel, its first task and the end of them, how many helpers
    to ask, and how many arguments follow. Each argument is two words: one of the tape's blocks, and an offset in it.
    `arrays` are NumPy's own objects, because asking them for their addresses in Python takes microseconds.
    """
    segment, arrays = Pointer("int64", "%segment"), Pointer("int64", "%arrays")
    job = Pointer("int64", stack_slot(f"[{(1 + _MAX_SHARES) * _LINE_WORDS} x i64], align 128"))
    arguments = Pointer("int64", stack_slot(f"[{MAX_ARGUMENTS} x i64], align 128"))
    places, slot_offsets, most_helpers = Pointer.at(segment[0]), Pointer.at(segment[1]), segment[2]
    for entry in loop(4, 4 + 2 * segment[3], 2):
        tape, blocks, position = Pointer.at(segment[entry]), places + segment[entry + 1], Variable(0)
        with repeat_while(lambda: tape[position.value].differs(0)):  # noqa: B023
            launch = tape + position.value
            for index in loop(launch[4]):
                block, arguments[index] = launch[5 + 2 * index], launch[6 + 2 * index]
                with when(block >= 0):
                    array, slot = arrays[blocks[2 * block]], blocks[2 * block + 1]
                    arguments[index] += Pointer.at(array + _DATA_OFFSET)[0] + slot_offsets[slot]
            helpers = smaller(launch[3], most_helpers)
            start, count, shares = launch[1], launch[2] - launch[1], smaller(helpers + 1, _MAX_SHARES)
            job[0], job[1], job[2] = launch[0], arguments.address, shares
            for index in loop(shares):
                share = job + (1 + index) * _LINE_WORDS
                share[0], share[1] = start + count * index // shares, start + count * (index + 1) // shares
            _post(job, helpers)
            position.value += 5 + 2 * launch[4]


def address_of(array: object) -> int:
    """Where a NumPy array's data starts."""
    return ctypes.c_int64.from_address(id(array) + _DATA_OFFSET).value


def _post(job: Pointer, helpers: Value) -> None:
    mailboxes, posted = Pointer("int64", "%mailboxes"), job.address
    for helper in loop(helpers):
        mailbox = mailboxes + helper * _LINE_WORDS
        with when(~_exchange(mailbox, _IDLE, posted)), when(_exchange(mailbox, _ASLEEP, posted)):
            call("PyThread_release_lock", "void", mailbox[1])
    _work(job, constant(0))
    for helper in loop(helpers):
        _wait_for(mailboxes + helper * _LINE_WORDS, posted)


def _wait_for(mailbox: Pointer, posted: Value) -> None:
    spins = Variable(0)
    with when(~_exchange(mailbox, posted, _IDLE)), repeat_while(lambda: _atomic_load(mailbox).equals(posted + _TAKEN)):
        _pause(spins)


def _serve() -> None:
    mailbox, worker, spins = Pointer("int64", "%mailbox"), Value("int64", 1, "%worker"), Variable(0)
    with repeat_while(lambda: constant(1, "bool")):
        _pause(spins)
        state = _atomic_load(mailbox)
        with when(state > _ASLEEP), when(_exchange(mailbox, state, state + _TAKEN)):
            _work(Pointer.at(state), worker)
            do(f"store atomic i64 {_IDLE}, {mailbox} release, align 8")
            spins.value = 0
        with when(spins.value > _SPINS + _YIELDS), when(_exchange(mailbox, _IDLE, _ASLEEP)):
            call("PyThread_acquire_lock", "i32", mailbox[1], "i32 1")  # Python's portable lock, which needs no GIL
            spins.value = 0


def _native(parameters: str, body: Callable[[], None]) -> Any:
    types = [ctypes.c_void_p] * len(parameters.split(","))
    return ctypes.CFUNCTYPE(None, *types)(load(trace(parameters, body)))  # ctypes lets go of the GIL for each call


class Pool:
    """The calling thread is worker 0 of its job, and the helpers are the workers after it."""

    def __init__(self) -> None:
        self.play = _native("ptr %segment, ptr %arrays, ptr %mailboxes", _play)
        self._serve = _native("ptr %mailbox, i64 %worker", _serve)
        # Never freed: helpers may still look at it while Python exits.
        self.mailboxes = _python.PyMem_RawCalloc(ctypes.c_size_t(MAX_HELPERS), ctypes.c_size_t(8 * _LINE_WORDS))
        self._helpers = 0
        self._growing = Lock()

    def recruit(self, helpers: int) -> int:
        """Make sure of this many helpers, or of as many as there may be, and say how many that is."""
        helpers = min(helpers, MAX_HELPERS)
        if helpers <= self._helpers:
            return helpers
        with self._growing:
            while self._helpers < helpers:
                mailbox, lock = self.mailboxes + 8 * _LINE_WORDS * self._helpers, _python.PyThread_allocate_lock()
                _python.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
                ctypes.c_void_p.from_address(mailbox + 8).value = lock
                arguments = mailbox, self._helpers + 1
                threading.Thread(target=self._serve, args=arguments, name="tensorpost-kernel", daemon=True).start()
                self._helpers += 1
        return helpers


shared_pool = cache(Pool)
# A child has none of the threads. Its posts go to empty mailboxes and are taken back, until it recruits its own.
os.register_at_fork(after_in_child=shared_pool.cache_clear)
