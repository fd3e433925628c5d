"""Kernels in which a team of threads works along each row of a tensor, and the reductions, which are the plainest."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from tensorpost_kernels.codegen.casts import cast
from tensorpost_kernels.codegen.ir import Value, Variable, constant, intrinsic, loop, smaller, unravel, when
from tensorpost_kernels.codegen.vectors import fold_lanes
from tensorpost_kernels.core.binding import Call
from tensorpost_tensors.dtypes import DType

from ..card import THREADS, WARP
from ..families import builds
from ..language import Combine, Kernel, Memory, fold_threads, thread
from ..recording import Recording, Tensor
from .elementwise import vector_lanes, whole

Fold = Literal["sum", "max", "min"]
FOLDS: dict[Fold, tuple[Combine, float]] = {
    "sum": (Value.__add__, 0),
    "max": (partial(intrinsic, "maximum"), -math.inf),
    "min": (partial(intrinsic, "minimum"), math.inf),
}
"""How two values combine, keeping NaN, and the value that changes nothing."""

_FEW_STEPS = 16  # for one thread
_PART_ELEMENTS = 4096  # of a reduction, so that a few long rows do not leave most of the card idle


class Rows(NamedTuple):
    """The lines along the middle axis of `[outer, length, inner]`, each cut into `parts` rows of at most `run`."""

    count: Any
    length: Any
    inner: Any
    parts: Any
    run: Any


class Team(NamedTuple):
    """The threads that share a row. If each has many terms to add, it adds them in float64."""

    threads: int
    lanes: int
    has_many_terms: bool


def along(
    kernel: Kernel,
    recording: Recording,
    tensors: Sequence[Tensor | None],
    axes: range,
    *others: Any,
    run: int | None = None,
    has_vectors: bool = True,
    **constants: Hashable,
) -> None:
    """Launch a kernel on the rows that `axes` of the first tensor form. The other `tensors` hold whole rows too."""
    x, given = tensors[0], [tensor for tensor in tensors if tensor]
    assert x
    length, inner = math.prod(x.shape[axes.start : axes.stop]), math.prod(x.shape[axes.stop :])
    run = min(run or length, length)
    parts = -(-length // run)
    lanes = vector_lanes([tensor.reshape(-1, length) for tensor in given]) if inner == 1 and has_vectors else 1
    # Where rows lie side by side, a thread for each makes neighbours read neighbours.
    steps = run // lanes
    threads = 1 if inner >= WARP or steps <= 4 else WARP if steps <= WARP * _FEW_STEPS else THREADS
    rows, team = (
        Rows(x.size // length * parts, length, inner, parts, run),
        Team(threads, lanes, steps > threads * _FEW_STEPS),
    )
    kernel(recording, rows.count * threads, rows, *tensors, *others, team=team, **constants)


class Row:
    """One thread's share of a row. Spare threads repeat the last row and store nothing, as none may skip a fold."""

    def __init__(self, rows: Rows, team: Team) -> None:
        number, self._member = unravel(thread(), [team.threads])
        self.number, self._is_real = smaller(number, rows.count - 1), number < rows.count
        outer, part, inner = unravel(self.number, [rows.parts, rows.inner])
        self._start, self._stride = (outer * rows.length + part * rows.run) * rows.inner + inner, rows.inner
        self._length, self._team, self.lanes = smaller(rows.length - part * rows.run, rows.run), team, team.lanes

    def _columns(self) -> Iterator[Value]:
        return loop(self._member * self.lanes, self._length, self._team.threads * self.lanes)

    def reader(self, memory: Memory) -> Callable[[Value], Value]:
        """The function from a column to the vector there."""
        return lambda column: memory.read(self._start + column * self._stride, self.lanes)

    def fold(self, kind: Fold, term: Callable[[Value], Value]) -> Value:
        (combine, neutral), is_wide = FOLDS[kind], kind == "sum" and self._team.has_many_terms
        dtype: DType = "float64" if is_wide else "float32"
        running = Variable(constant(neutral, dtype))
        for column in self._columns():
            folded = fold_lanes(term(column), combine) if self.lanes > 1 else term(column)
            running.value = combine(cast(folded, dtype), running.value)
        return fold_threads(cast(running.value, "float32"), combine, self._team.threads)

    def mean(self, term: Callable[[Value], Value]) -> Value:
        return self.fold("sum", term) / cast(self._length, "float32")

    def write(self, out: Memory | None, value_at: Callable[[Value], Value]) -> None:
        if out:
            with when(self._is_real):
                for column in self._columns():
                    out.store(self._start + column * self._stride, value_at(column))

    def write_one(self, out: Memory | None, value: Value) -> None:
        if out:
            with when(self._member.equals(0) & self._is_real):
                out.store(self.number, value)


def _declines(call: Call) -> str | None:
    keeps_digits = call.outputs["out"].dtype in (call.inputs["x"].dtype, "float32")
    return None if keeps_digits else "it rounds no element to out_dtype before adding"


@builds("reductions", "reduce_sum", "reduce_mean", "reduce_max", "reduce_min", declines=_declines)
def _build(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    x, out = inputs["x"], Tensor.like(call.outputs["out"])
    reduce_into(
        recording, out, x, call.attrs["reduction"].axes(len(x.shape)), call.operator.name.removeprefix("reduce_")
    )
    return {"out": out}


def reduce_into(recording: Recording, out: Tensor, x: Tensor, axes: Sequence[int], kind: str) -> None:
    """The "sum", "mean", "max" or "min" over `axes`, which are in order."""
    last, length = max(axes, default=-1), x.size // out.size
    order = sorted(range(len(x.shape)), key=lambda axis: (axis > last, axis in axes))
    x = whole(recording, x.view(lambda array: array.transpose(order))).reshape(
        -1, length, math.prod(x.shape[last + 1 :])
    )
    divisor, kind = (length, "sum") if kind == "mean" else (1, kind)
    while (parts := -(-x.shape[1] // _PART_ELEMENTS)) > 1:
        source, x = x, Tensor.empty((x.shape[0], parts, x.shape[2]), "float32")
        along(_reduce, recording, [source], range(1, 2), x, 1.0, run=_PART_ELEMENTS, kind=kind)
    along(_reduce, recording, [x], range(1, 2), out, float(divisor), kind=kind)


@Kernel
def _reduce(rows: Rows, x: Memory, out: Memory, divisor: Value, *, team: Team, kind: Fold) -> None:
    row = Row(rows, team)
    row.write_one(out, row.fold(kind, row.reader(x)) / divisor)
