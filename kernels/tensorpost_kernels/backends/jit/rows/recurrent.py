"""Recurrent layers. The rows of a batch do not meet, so a task takes one row through all its steps."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tensorpost_kernels.codegen import functions
from tensorpost_kernels.codegen.casts import cast
from tensorpost_kernels.codegen.ir import Index, Value, Variable, constant, larger, loop, multiply_add, smaller, when
from tensorpost_kernels.codegen.vectors import LANES, Mask, Pointer, transposed, vectors
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.core.shapes import require_indices
from tensorpost_kernels.operators.recurrent import gru, lstm, rnn
from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import Array

from ..groups import call_kernel
from ..runtime.copying import contiguous
from ..runtime.launch import NativeKernel, Task, Tasks
from ..runtime.tape import empty


class _Arrays(NamedTuple):
    x: Any
    weight: Any
    out: Any
    last_hidden: Any
    last_cell: Any = None
    hidden: Any = None
    cell: Any = None
    lengths: Any = None
    bias: Any = None
    peepholes: Any = None


def _declines(call: Call) -> str | None:
    is_wide = call.inputs["x"].dtype == "float64"
    return "it works in float32" if is_wide else "it does not clip" if call.attrs["clip"] else None


def _check_lengths(call: Call, lengths: Array) -> None:
    require_indices("lengths", lengths, 0, call.inputs["x"].shape[0] + 1)


def _scratch(call: Call) -> int:
    return sum(size(spec.nbytes) for spec in call.inputs.values()) + size(call.inputs["x"].nbytes)


@call_kernel(rnn, gru, lstm, declines=_declines, checks={"lengths": _check_lengths}, scratch=_scratch)
def _build(call: Call, inputs: Mapping[str, Array]) -> dict[str, Any]:
    (steps, batch, sums), width, dtype = inputs["x"].shape, inputs["weight"].shape[1], call.inputs["x"].dtype
    outputs = {name: empty((steps, batch, width)[name != "out" :], dtype) for name in call.operator.outputs}
    arrays = _Arrays(**{name: contiguous(array) for name, array in inputs.items()}, **outputs)
    form = call.attrs.get("activation") or (
        "late reset" if call.attrs.get("linear_before_reset") else call.operator.name
    )
    tasks = Tasks(batch, steps * batch * sums * width, sums + 2 * width + LANES)
    _unroll(tasks, arrays, steps, batch, width, form=form, reverse=call.attrs["reverse"])
    return outputs


def _each(width: Value, target: Pointer, value_at: Callable[[Value, Mask], Value]) -> None:
    for at, mask in vectors(0, width):
        target.store(at, value_at(at, mask), mask)


def _or_zeros(source: Pointer | None, start: Index = 0) -> Callable[[Value, Mask], Value]:
    return lambda at, mask: constant(0, "float32", LANES) if source is None else source.read(at + start, mask)


def _multiply(sums: Pointer, weight: Pointer, rows: Value, state: Pointer, width: Value) -> None:
    """`sums = weight @ state`, a vector of sums at a time. The last may hang over the end."""
    for top in loop(0, rows, LANES):
        lines = [weight + smaller(top + row, rows - 1) * width for row in range(LANES)]
        totals = [Variable(constant(0, "float32", LANES)) for _ in lines]
        for at, mask in vectors(0, width):
            factors = state.load(at, mask)
            for line, total in zip(lines, totals, strict=True):
                total.value = multiply_add(line.read(at, mask), factors, total.value)
        sums.store(top, functools.reduce(operator.add, transposed([total.value for total in totals])))


@NativeKernel
def _unroll(task: Task, arrays: _Arrays, steps: Value, batch: Value, width: Value, *, form: str, reverse: bool) -> None:
    hidden, cell, sums, start = task.scratch, task.scratch + width, task.scratch + 2 * width, task.number * width
    gates = {"lstm": 4, "gru": 3, "late reset": 3}.get(form, 1)
    length = steps if arrays.lengths is None else cast(arrays.lengths[task.number], "int64")
    _each(width, hidden, _or_zeros(arrays.hidden, start))
    _each(width, cell, _or_zeros(arrays.cell, start))
    for turn in loop(steps):
        time = steps - 1 - turn if reverse else turn
        place = time * batch * width + start
        with when(time < length):
            _step(arrays, arrays.x + place * gates, hidden, cell, sums, width, gates, form)
            _each(width, arrays.out + place, hidden.load)
        with when(time >= length):
            _each(width, arrays.out + place, _or_zeros(None))
    _each(width, arrays.last_hidden + start, hidden.load)
    if arrays.last_cell is not None:
        _each(width, arrays.last_cell + start, cell.load)


def _step(
    arrays: _Arrays, x: Pointer, hidden: Pointer, cell: Pointer, sums: Pointer, width: Value, gates: int, form: str
) -> None:
    def total(part: int, at: Value, mask: Mask) -> Value:
        return x.read(part * width + at, mask) + sums.load(part * width + at, mask)

    def gate(part: int, at: Value, mask: Mask, seen: Value | None = None) -> Value:
        if seen is None or arrays.peepholes is None:
            return functions.sigmoid(total(part, at, mask))
        return functions.sigmoid(total(part, at, mask) + seen * arrays.peepholes.read(part * width + at, mask))

    _multiply(sums, arrays.weight, (2 if form == "gru" else gates) * width, hidden, width)
    if form == "gru":  # It has no cell, whose place holds the state behind the reset gate.
        _each(width, cell, lambda at, mask: gate(1, at, mask) * hidden.load(at, mask))
        _multiply(sums + 2 * width, arrays.weight + 2 * width * width, width, cell, width)
    for at, mask in vectors(0, width):
        if gates == 4:
            old = cell.load(at, mask)
            new = gate(2, at, mask, old) * old + gate(0, at, mask, old) * functions.tanh(total(3, at, mask))
            cell.store(at, new, mask)
            state = gate(1, at, mask, new) * functions.tanh(new)
        elif gates == 3:
            update, recalled = gate(0, at, mask), sums.load(2 * width + at, mask) + _or_zeros(arrays.bias)(at, mask)
            new = functions.tanh(
                x.read(2 * width + at, mask) + (recalled if form == "gru" else gate(1, at, mask) * recalled)
            )
            state = (1 - update) * new + update * hidden.load(at, mask)
        else:
            state = larger(0, total(0, at, mask)) if form == "relu" else getattr(functions, form)(total(0, at, mask))
        hidden.store(at, state, mask)
