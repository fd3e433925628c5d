"""`layer_norm`, `rms_norm` and `softmax`. Each makes a few passes over a row, all but the first from the cache."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorpost_tensors.dims import size, sizes
from tensorpost_tensors.dtypes import Array

from ...binding import Call
from ...operators.norm import layer_norm, rms_norm
from ...operators.softmax import softmax
from ..base import Runner
from . import functions
from .backend import JIT, SINGLES, is_empty, too_small
from .copying import contiguous, empty
from .native.casts import cast
from .native.ir import Value, intrinsic, larger, select
from .native.launch import NativeKernel, Task
from .native.vectors import Mask, Pointer, vectors
from .rows import WIDE, Extreme, Rows, cut_rows, row_sums, rows_of

_OPTIONS: dict[str, Any] = {"dtypes": SINGLES, "declines": is_empty, "declines_auto": too_small}


@JIT.kernel(layer_norm, rms_norm, **_OPTIONS)
def _prepare_norm(call: Call) -> Runner:
    x = call.inputs["x"]
    tasks, rows = cut_rows(sizes(x.shape), call.attrs["begin_norm_axis"] % x.ndim)

    def run(inputs: Mapping[str, Any]) -> dict[str, Array]:
        outputs = {name: empty(spec.shape, spec.dtype) for name, spec in call.outputs.items()}
        given = [contiguous(inputs[name]) if name in inputs else None for name in ("x", "scale", "bias")]
        results = outputs.get("y", outputs.get("out")), outputs.get("mean"), outputs.get("variance")
        _normalize(tasks, rows, *given, call.attrs["epsilon"], *results, centres=call.operator is layer_norm)
        return outputs

    return run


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
) -> None:
    for row, start in rows_of(task, rows):
        line = x + start
        guess, correction, variance = _moments(line, rows.length, centres)
        if means is not None:
            means[row] = guess + correction
        if variances is not None:
            variances[row] = variance
        if y is None:
            continue
        factor = cast(1 / intrinsic("sqrt", variance + cast(epsilon, "float64")), "float32")
        for column, mask in vectors(0, rows.length):
            value = line.read(column, mask)
            value = (value - guess - correction if centres else value) * factor
            value = value if scale is None else value * scale.read(column, mask)
            y.store(start + column, value if bias is None else value + bias.read(column, mask), mask)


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


@JIT.kernel(softmax, scratch=lambda call: 12 * size(call.inputs["x"].size), **_OPTIONS)
def _prepare_softmax(call: Call) -> Runner:
    spec = call.inputs["x"]
    shape, axis = sizes(spec.shape) or (1,), call.attrs["axis"]
    moved = np.broadcast_to(0, shape).swapaxes(axis, -1).shape
    tasks, rows = cut_rows(moved, len(moved) - 1, scratch=moved[-1] + WIDE)

    def run(inputs: Mapping[str, Any]) -> dict[str, Array]:
        out = empty(moved, spec.dtype)
        _softmax(tasks, rows, contiguous(inputs["x"].reshape(shape).swapaxes(axis, -1)), out)
        return {"out": contiguous(out.swapaxes(axis, -1)).reshape(spec.shape)}

    return run


@NativeKernel
def _softmax(task: Task, rows: Rows, x: Pointer, out: Pointer) -> None:
    for _, start in rows_of(task, rows):
        _softmax_row(x + start, out + start, rows.length, task.scratch)


def _softmax_row(x: Pointer, out: Pointer, length: Any, powers: Pointer) -> None:
    extreme = Extreme("max", lanes=WIDE)
    for column, mask in vectors(0, length, WIDE):
        extreme.take(x.read(column, mask, WIDE), mask)
    largest = extreme.across_lanes()

    def keep_power(index: Value, mask: Mask) -> list[Value]:
        power = functions.exp(x.read(index, mask, WIDE) - largest)
        powers.store(index, power)
        return [power]

    [total] = row_sums(length, keep_power)
    factor = cast(1 / total, "float32")
    for column, mask in vectors(0, length):
        out.store(column, powers.load(column) * factor, mask)
