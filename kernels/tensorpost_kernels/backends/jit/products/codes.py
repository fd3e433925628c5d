"""A right operand of 4-bit or 8-bit integers. It stays that narrow in memory, and is scaled in registers."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tensorpost_kernels.codegen.casts import cast
from tensorpost_kernels.codegen.ir import Index, Value, constant, loop, smaller, unravel
from tensorpost_kernels.codegen.vectors import CACHE_LINE, LANES, Pointer, vectors
from tensorpost_tensors.dtypes import TABLE, Array, DType, is_float

from ..rows.running import Rows, cut_rows, rows_of
from ..runtime.copying import contiguous
from ..runtime.launch import NativeKernel, Task, ceil_div
from ..runtime.tape import empty
from .operands import READ_AHEAD, Right, pack

CODES: tuple[DType, ...] = ("int4", "uint4", "int8", "uint8")
"""Each is also the name of a layout, in which a packed panel's elements are int32 words of several terms."""
TERMS_IN_STEP = 8
"""Whole words of any of them. Blocks of terms and groups with one scale are multiples of this."""


class Scaling(NamedTuple):
    """Packed `scales` and `zeros`, or None. They have a row for each of the `groups` of `group_terms` terms."""

    scales: Any
    zeros: Any
    groups: Any
    group_terms: Any


def pack_words(matrices: Array, word: DType) -> Array:
    """As `pack`, with as many terms of a column in each element as fit a `word`. The first has the lowest bits."""
    count, terms, columns = matrices.shape
    words = empty((count, ceil_div(terms, _terms_in(word, matrices.dtype.name)), columns), word)
    _join(*cut_rows(words.shape, 2), contiguous(matrices), terms, words)
    return pack(words)


def _terms_in(word: DType, code: Any) -> int:
    return TABLE[word].bits // TABLE[code].bits


@NativeKernel
def _join(task: Task, rows: Rows, matrices: Pointer, terms: Value, words: Pointer) -> None:
    """The last word is filled up with the last term."""
    bits, count = TABLE[matrices.dtype].bits, _terms_in(words.dtype, matrices.dtype)
    for row, start in rows_of(task, rows):
        matrix, number = unravel(row, [ceil_div(terms, count)])
        for column, mask in vectors(0, rows.length, 2 * LANES):
            word = constant(0, words.dtype, 2 * LANES)
            for place in range(count):
                line = matrices + (matrix * terms + smaller(count * number + place, terms - 1)) * rows.length
                word |= (cast(line.load(column, mask, 2 * LANES), words.dtype) & (2**bits - 1)) << (bits * place)
            words.store(start + column, word, mask)


def scaled_terms(
    right: Right,
    code: Any,
    terms: Value,
    width: Index,
    places: Sequence[tuple[Value, Index]],
    block: tuple[Value, Value],
) -> Iterator[tuple[Value, list[Value]]]:
    """Each term of a block, given as its start and its length, with `(code - zero) * scale` at each of the `places`.

    A place is a panel's number and the first column of a vector in it. The block's last word is given whole.
    """
    scaling, count, (first, length) = right.pitch, _terms_in("int32", code), block

    def at(rows: Value, row: Value) -> list[Value]:
        return [(panel * rows + row) * width + column for panel, column in places]

    for k in loop(first, first + length, count):
        word_places, group_places = at(ceil_div(terms, count), k // count), at(scaling.groups, k // scaling.group_terms)
        for place in word_places[:: max(1, CACHE_LINE // LANES)]:
            right.data.prefetch(place + READ_AHEAD, level=1)
        words = [right.data.load(place) for place in word_places]
        scales = [1 if scaling.scales is None else scaling.scales.read(place) for place in group_places]
        zeros = [0 if scaling.zeros is None else _zero_point(scaling.zeros.load(place)) for place in group_places]
        for term in range(count):
            columns = zip(words, zeros, scales, strict=True)
            yield k + term, [(_code_in(word, code, term) - zero) * scale for word, zero, scale in columns]


def _zero_point(stored: Value) -> Value:
    return cast(stored, "float32") if is_float(stored.dtype) else _code_in(cast(stored, "int32"), stored.dtype, 0)


def _code_in(word: Value, code: DType, term: int) -> Value:
    bits = TABLE[code].bits
    if TABLE[code].kind == "int":
        return cast(word << (32 - bits * (term + 1)) >> (32 - bits), "float32")
    return cast((word >> (bits * term)) & (2**bits - 1), "float32")
