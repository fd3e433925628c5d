"""Products of a few rows and a packed right operand, as a decoder has for each token. They run at memory's speed."""

from collections.abc import Iterator
from itertools import product

from tensorpost_kernels.codegen.ir import (
    Value,
    Variable,
    constant,
    loop,
    multiply_add,
    pieces,
    select,
    smaller,
    unravel,
)
from tensorpost_kernels.codegen.vectors import CACHE_LINE, LANES

from ..runtime.launch import NativeKernel, Task, Tasks, ceil_div
from .codes import CODES, scaled_terms
from .epilogue import Finish, Sink, store_sums
from .operands import READ_AHEAD, Left, Right, entry, length, panel_width

MOST_ROWS = 3
_STREAMS = 2  # memory gives a core a quarter more when it reads in two places at once


def multiply(left: Left, right: Right, layout: str, block: int, sink: Sink, finish: Finish) -> None:
    """As `gemm.multiply`, for the layout "packed" or one of codes, in blocks of `block` terms."""
    count, rows, width = length(left.matrices), length(left.rows), panel_width(right.columns)
    height, work = 1 if rows == 1 else MOST_ROWS, count * left.terms * right.columns
    tasks = Tasks(count * ceil_div(right.columns, _STREAMS * width), work, height * _STREAMS * width)
    _multiply(tasks, left, right, rows, block, sink, layout=layout, height=height, width=width, finish=finish)


@NativeKernel
def _multiply(
    task: Task,
    left: Left,
    right: Right,
    rows: Value,
    block: Value,
    sink: Sink,
    *,
    layout: str,
    height: int,
    width: int,
    finish: Finish,
) -> None:
    """A task is all rows times a few panels. It repeats the last row and the last panel where there are too few."""
    pitch, sums = _STREAMS * width, task.scratch
    matrix, strip = unravel(task.number, [ceil_div(right.columns, pitch)])
    data, source = left.data + entry(left.matrices, matrix), right.data + entry(right.matrices, matrix)
    starts = [data + entry(left.rows, smaller(row, rows - 1)) for row in range(height)]
    numbers = [smaller(strip * _STREAMS + stream, (right.columns - 1) // width) for stream in range(_STREAMS)]
    panels, columns = [source + number * left.terms * width for number in numbers], range(0, width, LANES)

    def terms_of(first: Value, count: Value) -> Iterator[tuple[Value, list[Value]]]:
        if layout in CODES:
            yield from scaled_terms(right, layout, left.terms, width, list(product(numbers, columns)), (first, count))
            return
        for k in loop(first, first + count):
            for panel, column in product(panels, range(0, width, CACHE_LINE)):
                panel.prefetch(k * width + column + READ_AHEAD, level=1)
            yield k, [panel.read(k * width + column) for panel, column in product(panels, columns)]

    for first, count in pieces(0, left.terms, block):
        totals = [[Variable(constant(0, "float32", LANES)) for _ in range(0, pitch, LANES)] for _ in starts]
        for k, vectors in terms_of(first, count):
            factors = [start[k] for start in starts]
            for vector, *by_row in zip(vectors, *totals, strict=True):
                for factor, total in zip(factors, by_row, strict=True):
                    total.value = multiply_add(factor, vector, total.value)
        for at, total in enumerate(total for line in totals for total in line):
            sums.store(at * LANES, total.value + select(first.equals(0), -0.0, sums.load(at * LANES)))
    span = strip * pitch, smaller(right.columns - strip * pitch, pitch)
    store_sums(sink, finish, sums, pitch, matrix, (constant(0), rows), span)
