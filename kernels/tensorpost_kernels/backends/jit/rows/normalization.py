"""`layer_norm`, `rms_norm` and `softmax`. Each makes a few passes over a row, all but the first from the cache."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorpost_kernels.codegen import functions
from tensorpost_kernels.codegen.casts import cast
from tensorpost_kernels.codegen.ir import Value, Variable, constant, intrinsic, larger, select
from tensorpost_kernels.codegen.vectors import (
    CACHE_LINE,
    STREAMING_BYTES,
    Mask,
    Pointer,
    finish_streaming,
    fold_lanes,
    masked,
    vectors,
    write_line,
)
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators.norm import layer_norm, rms_norm
from tensorpost_kernels.operators.softmax import softmax
from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import Array

from ..backend import SINGLES, is_empty, too_small
from ..groups import call_kernel
from ..recutting import by_rows
from ..runtime.copying import contiguous
from ..runtime.launch import NativeKernel, Task
from ..runtime.tape import empty
from .running import WIDE, Rows, cut_rows, input_bytes, may_be_recut, row_sums, rows_of

_OPTIONS: dict[str, Any] = {"dtypes": SINGLES, "declines": is_empty, "declines_auto": too_small}


@call_kernel(layer_norm, rms_norm, scratch=input_bytes, likeness=by_rows(1), **_OPTIONS)
def _build_norm(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    x = inputs["x"]
    tasks, rows = cut_rows(x.shape, axis := call.attrs["begin_norm_axis"] % x.ndim)
    outputs = {name: empty(spec.shape, spec.dtype) for name, spec in call.outputs.items()}
    given = [contiguous(inputs[name]) if name in inputs else None for name in ("x", "scale", "bias")]
    results = outputs.get("y", outputs.get("out")), outputs.get("mean"), outputs.get("variance")
    centres = call.operator is layer_norm
    _normalize(tasks, rows, *given, call.attrs["epsilon"], *results, centres=centres, streaming=_streams(x, rows))
    may_be_recut(x, axis)
    return outputs


def _streams(x: Array, rows: Rows) -> bool:
    """Only lines of the cache that a row fills whole can be streamed."""
    return x.nbytes >= STREAMING_BYTES and x.itemsize == 4 and rows.length >= 256


@NativeKernel
def _normalize(
    task: Task,
    rows: Rows,
    x: Pointer,
    scale: Pointer | None,
    bias: Pointer | None,
    epsilon: Value,
    y: Pointer | None,
    means: Pointer | None,
    variances: Pointer | None,
    *,
    centres: bool,
    streaming: bool,
) -> None:
    def normalize_row(row: Value, line: Pointer) -> None:
        guess, correction, variance = _moments(line, rows.length, centres)
        factor = cast(1 / intrinsic("sqrt", variance + cast(epsilon, "float64")), "float32")

        def normalized(column: Value, mask: Mask) -> Value:
            line.prefetch(rows.length + column)  # the next row arrives while this one leaves
            value = line.read(column, mask)
            value = (value - guess - correction if centres else value) * factor
            value = value if scale is None else value * scale.read(column, mask)
            return value if bias is None else value + bias.read(column, mask)

        for target, statistic in ((means, guess + correction), (variances, variance)):
            if target is not None:
                target[row] = statistic
        if y is not None:
            write_line(y + row * rows.length, rows.length, normalized, streaming=streaming)

    for row, start in rows_of(task, rows):
        normalize_row(row, x + start)
    if streaming:
        finish_streaming()


def _moments(line: Pointer, length: Any, centres: bool) -> tuple[Value, Value, Value]:
    """The mean in two float32 parts, and the variance about it in float64.

    The one-pass variance cancels when the mean is large. So a first pass guesses the mean, and a second measures from
    the guess, which also finds what the guess was off by.
    """
    count = cast(length, "float64")
    guess = cast(count * 0, "float32")
    if centres:
        [total] = row_sums(length, lambda index, mask: [line.read(index, mask, WIDE)])
        guess = cast(total / count, "float32")

    def distances(index: Value, mask: Mask) -> list[Value]:
        distance = line.read(index, mask, WIDE) - guess if centres else line.read(index, mask, WIDE)
        return [distance, distance * distance]

    offsets, squares = row_sums(length, distances, count=2)
    if not centres:
        return guess, guess, squares / count
    correction = offsets / count
    # An infinite guess is the mean itself.
    finite_correction = select(correction.is_nan(), 0, correction)
    return guess, cast(finite_correction, "float32"), larger(0, squares / count - correction * correction)


@call_kernel(softmax, scratch=lambda call: 12 * size(call.inputs["x"].size), **_OPTIONS)
def _build_softmax(call: Call, inputs: Mapping[str, Array]) -> dict[str, Array]:
    spec, axis = call.inputs["x"], call.attrs["axis"]
    x = contiguous(np.atleast_1d(inputs["x"]).swapaxes(axis, -1))
    out, (tasks, rows) = empty(x.shape, spec.dtype), cut_rows(x.shape, x.ndim - 1, scratch=x.shape[-1] + WIDE)
    _softmax(tasks, rows, x, out, streaming=_streams(x, rows))
    return {"out": out.swapaxes(axis, -1).reshape(spec.shape)}


@NativeKernel
def _softmax(task: Task, rows: Rows, x: Pointer, out: Pointer, *, streaming: bool) -> None:
    for _, start in rows_of(task, rows):
        _softmax_row(x + start, out + start, rows.length, task.scratch, streaming)
    if streaming:
        finish_streaming()


def _softmax_row(x: Pointer, out: Pointer, length: Any, powers: Pointer, streaming: bool) -> None:
    running = Variable(constant(-math.inf, "float32", WIDE))
    for column, mask in vectors(0, length, WIDE):  # a NaN is passed over here, but reaches every result by the sum
        running.value = larger(masked(x.read(column, mask, WIDE), mask, -math.inf), running.value)
    largest = fold_lanes(running.value, larger)

    def keep_power(index: Value, mask: Mask) -> list[Value]:
        for line in range(0, WIDE, CACHE_LINE):
            x.prefetch(length + index + line)
        power = functions.raised_exp(x.read(index, mask, WIDE) - largest)
        powers.store(index, power)
        return [power]

    [total] = row_sums(length, keep_power)
    factor = cast(1 / total, "float32")
    write_line(out, length, lambda column, mask: powers.load(column, mask) * factor, streaming=streaming)
