"""Products with so few rows that the time goes into reading the right operand. It is read unpacked, in long runs."""

from tensorpost_kernels.codegen.ir import Index, Value, constant, loop, multiply_add, smaller, unravel
from tensorpost_kernels.codegen.vectors import CACHE_LINE, LANES, REGISTERS, Pointer, clear, vectors
from tensorpost_kernels.runtime.machine import threads

from ..runtime.launch import NativeKernel, Task, Tasks, ceil_div, round_up
from .epilogue import Finish, Sink, store_sums
from .operands import Left, Right, even_part

_TERMS_AT_ONCE = 8
_ROWS_AT_ONCE = REGISTERS // (_TERMS_AT_ONCE + 2)  # each holds its factors and its sum in registers
_MOST_COLUMNS = 1024
_PITCH = _MOST_COLUMNS + CACHE_LINE  # the rows of sums fall into different sets of the cache

MOST_ROWS = 4 * _ROWS_AT_ONCE


def multiply(left: Left, right: Right, terms: int, sink: Sink, finish: Finish) -> None:
    """As `gemm.multiply`, for a right operand in the layout "rows"."""
    count, rows = len(left.matrices), len(left.rows)
    width = round_up(even_part(right.columns, min(_MOST_COLUMNS, max(256, right.columns // threads()))), LANES)
    height = even_part(rows, _ROWS_AT_ONCE)
    work, scratch = count * rows * terms * right.columns, round_up(rows, height) * _PITCH
    tasks = Tasks(count * ceil_div(right.columns, width), work, scratch)
    _multiply(tasks, left, right, rows, terms, width, sink, height=height, finish=finish)


@NativeKernel
def _multiply(
    task: Task,
    left: Left,
    right: Right,
    rows: Value,
    terms: Value,
    width: Value,
    sink: Sink,
    *,
    height: int,
    finish: Finish,
) -> None:
    """A task is all rows times `width` columns. A step that hangs over the end repeats the last row."""
    matrix, strip = unravel(task.number, [ceil_div(right.columns, width)])
    first_column, sums = strip * width, task.scratch
    columns = smaller(right.columns - first_column, width)
    data, source = left.data + left.matrices[matrix], right.data + (right.matrices[matrix] + first_column)
    clear(sums, round_up(rows, height) * _PITCH)
    whole = terms - terms % _TERMS_AT_ONCE
    spans: list[tuple[Index, Index, int]] = [(0, whole, _TERMS_AT_ONCE), (whole, terms, 1)]
    for start, stop, together in spans:
        for first in loop(start, stop, together):
            ks = [first + ahead for ahead in range(together)]
            for top in loop(0, rows, height):
                starts = [data + left.rows[smaller(top + row, rows - 1)] for row in range(height)]
                factors = [[line[left.term(k)] for line in starts] for k in ks]
                _add_multiples(sums + top * _PITCH, factors, [source + k * right.pitch for k in ks], columns)
    store_sums(sink, finish, sums, _PITCH, matrix, (constant(0), rows), (first_column, columns))


def _add_multiples(sums: Pointer, factors: list[list[Value]], lines: list[Pointer], columns: Value) -> None:
    """`sums[row] += factors[k][row] * lines[k]`, for every row and `k`."""
    for column, mask in vectors(0, columns):
        totals = [constant(0, "float32", LANES) for _ in factors[0]]
        for line, by_row in zip(lines, factors, strict=True):
            values = line.read(column, mask)
            totals = [multiply_add(factor, values, total) for factor, total in zip(by_row, totals, strict=True)]
        for row, total in enumerate(totals):
            sums.store(row * _PITCH + column, sums.load(row * _PITCH + column) + total)
