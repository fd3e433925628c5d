"""Products with so few rows that the time goes into reading the right operand. It is read unpacked, in long runs."""

from tensorpost_kernels.codegen.ir import Index, Value, constant, loop, multiply_add, pieces, select, smaller, unravel
from tensorpost_kernels.codegen.vectors import CACHE_LINE, LANES, REGISTERS, Pointer, clear, vectors
from tensorpost_kernels.runtime.machine import threads

from ..runtime.launch import NativeKernel, Task, Tasks, ceil_div, round_up
from .epilogue import Finish, Sink, store_sums
from .operands import BLOCK_TERMS, Left, Right, entry, even_part, length

_TERMS_AT_ONCE = 8
_ROWS_AT_ONCE = REGISTERS // (_TERMS_AT_ONCE + 2)  # each holds its factors and its sum in registers
_MOST_COLUMNS = 2048  # for one row. More rows take half, so that their sums stay in the first-level cache
_PITCH = _MOST_COLUMNS + CACHE_LINE  # the rows of sums fall into different sets of the cache

MOST_ROWS = 4 * _ROWS_AT_ONCE
MOST_SCRATCH = 2 * MOST_ROWS * _PITCH


def multiply(left: Left, right: Right, terms: int, sink: Sink, finish: Finish) -> None:
    """As `gemm.multiply`, for a right operand in the layout "rows"."""
    count, rows = length(left.matrices), length(left.rows)
    width = round_up(
        even_part(right.columns, min(_MOST_COLUMNS // min(rows, 2), max(256, right.columns // threads()))), LANES
    )
    height = even_part(rows, _ROWS_AT_ONCE)
    work, scratch = count * rows * terms * right.columns, 2 * round_up(rows, height) * _PITCH
    tasks = Tasks(count * ceil_div(right.columns, width), work, scratch)
    _multiply(tasks, left, right, rows, terms, even_part(terms, BLOCK_TERMS), width, sink, height=height, finish=finish)


@NativeKernel
def _multiply(
    task: Task,
    left: Left,
    right: Right,
    rows: Value,
    terms: Value,
    block_terms: Value,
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
    data = left.data + entry(left.matrices, matrix)
    source, area = right.data + (entry(right.matrices, matrix) + first_column), round_up(rows, height) * _PITCH
    running = sums + area
    for block, count in pieces(0, terms, block_terms):
        for row in loop(0, area, _PITCH):
            clear(running + row, round_up(columns, CACHE_LINE))
        whole = block + count - count % _TERMS_AT_ONCE
        spans: list[tuple[Index, Index, int]] = [(block, whole, _TERMS_AT_ONCE), (whole, block + count, 1)]
        for start, stop, together in spans:
            for first in loop(start, stop, together):
                ks = [first + ahead for ahead in range(together)]
                for top in loop(0, rows, height):
                    starts = [data + entry(left.rows, smaller(top + row, rows - 1)) for row in range(height)]
                    factors = [[line[left.term(k)] for line in starts] for k in ks]
                    _add_multiples(running + top * _PITCH, factors, [source + k * right.pitch for k in ks], columns)
        add_block(sums, running, rows, _PITCH, columns, block.equals(0))
    store_sums(sink, finish, sums, _PITCH, matrix, (constant(0), rows), (first_column, columns))


def _add_multiples(sums: Pointer, factors: list[list[Value]], lines: list[Pointer], columns: Value) -> None:
    """`sums[row] += factors[k][row] * lines[k]`, for every row and, in the microkernel's order, every `k`."""
    # A whole line of the cache at a time, since `lines` may fall into one set of it and push each other out.
    for column, mask in vectors(0, columns, CACHE_LINE):
        totals = [sums.load(row * _PITCH + column, lanes=CACHE_LINE) for row in range(len(factors[0]))]
        for line, by_row in zip(lines, factors, strict=True):
            values = line.read(column, mask, CACHE_LINE)
            totals = [multiply_add(factor, values, total) for factor, total in zip(by_row, totals, strict=True)]
        for row, total in enumerate(totals):
            sums.store(row * _PITCH + column, total)


def add_block(sums: Pointer, block: Pointer, rows: Value, pitch: int, columns: Value, is_first: Value) -> None:
    """Add the sums of one block of terms to those of the blocks before, if there were any."""
    for row in loop(rows):
        for at in loop(row * pitch, row * pitch + columns, LANES):
            sums.store(at, block.load(at) + select(is_first, -0.0, sums.load(at)))
