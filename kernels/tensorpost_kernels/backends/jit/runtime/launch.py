"""Calling a kernel from Python, with arrays and numbers for arguments."""

import struct
from collections.abc import Callable, Hashable, Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from tensorpost_kernels.codegen.compiler import load
from tensorpost_kernels.codegen.ir import Value, trace
from tensorpost_kernels.codegen.vectors import Pointer
from tensorpost_kernels.runtime.jobs import checkpoint
from tensorpost_kernels.runtime.machine import threads
from tensorpost_tensors.dtypes import NAMES, Array

from .pool import MAX_ARGUMENTS
from .tape import empty, submit

_THREADED_WORK = 50_000  # below this, handing out tasks costs more than it saves


class Tasks(NamedTuple):
    """How a kernel's work is cut up. The cut depends only on shapes, so the bits never depend on the threads.

    `work` is roughly the operations of all tasks together. `scratch` is the float32 values that one task needs.
    """

    number: int
    work: int
    scratch: int = 0


def crew(tasks: Tasks) -> tuple[int, int, int]:
    """How many workers take part, and the float32 values of scratch for each and for all."""
    workers = min(threads(), tasks.number) if tasks.work >= _THREADED_WORK else 1
    pitch = -(-tasks.scratch // 1024) * 1024
    return workers, pitch, pitch and workers * pitch + 16


class Task(NamedTuple):
    """What a kernel knows of the task that it is to do."""

    number: Value
    scratch: Pointer


class NativeKernel:
    """Decorates a function that traces one task.

    Positional arguments reach it as values that are read when it runs: arrays as pointers, numbers as int64 or float32,
    and tuples of these as tuples. Keyword arguments and None reach it as they are, and each combination of them and of
    dtypes is compiled once.
    """

    def __init__(self, body: Callable[..., None]) -> None:
        self.body = body
        self.compiled: dict[Hashable, int] = {}

    def __call__(self, tasks: Tasks, *arguments: Any, **constants: Hashable) -> None:
        if tasks.number == 0:
            return
        workers, pitch, scratch = crew(tasks)
        words: list[int | Array] = [empty((scratch,)) if scratch else 0, pitch]
        key = (_flatten(arguments, words), *constants.items())
        assert len(words) <= MAX_ARGUMENTS
        if (address := self.compiled.get(key)) is None:
            checkpoint()  # a long program has many kernels to compile
            address = self.compiled[key] = load(self.source(arguments, constants))
        submit(address, tasks.number, tasks.work, workers, words)

    def source(self, arguments: tuple[Any, ...], constants: dict[str, Hashable]) -> str:
        def write_body() -> None:
            words = (Pointer("int64", "%arguments")[index] for index in count())
            scratch = Pointer.at((next(words) + 63) & -64, "float32")
            task = Task(Value("int64", 1, "%task"), scratch + next(words) * Value("int64", 1, "%worker"))
            self.body(task, *_unflatten(arguments, words), **constants)

        return trace("ptr noalias %arguments, i64 %task, i64 %worker", write_body)


def _flatten(arguments: tuple[Any, ...], words: list[int | Array]) -> Hashable:
    """Append the arguments to `words`, and return their types."""
    types: list[Hashable] = []
    for argument in arguments:
        kind: Any = type(argument)
        if kind is int:
            words.append(argument)
        elif isinstance(argument, np.ndarray):
            words.append(argument)
            kind = argument.dtype.num
        elif kind is float:
            words.extend(struct.unpack("q", struct.pack("d", argument)))
        elif argument is not None:
            kind = _flatten(argument, words)
        types.append(kind)
    return tuple(types)


def _unflatten(argument: Any, words: Iterator[Value]) -> Any:
    if isinstance(argument, tuple):
        items = [_unflatten(item, words) for item in argument]
        return type(argument)(*items) if hasattr(argument, "_fields") else tuple(items)
    if isinstance(argument, np.ndarray):
        return Pointer.at(next(words), NAMES[argument.dtype])
    if isinstance(argument, float):
        return next(words).view("float64").changed("fptrunc", "float32")
    return None if argument is None else next(words)


def ceil_div(number: Any, divisor: Any) -> Any:
    """Of Python's integers or a kernel's."""
    return (number + (divisor - 1)) // divisor


def round_up(number: Any, multiple: Any) -> Any:
    return ceil_div(number, multiple) * multiple
