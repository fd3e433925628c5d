"""Dense memory formats: oneDNN's tags and other vendors' names, each read as an order of axes plus inner blocks."""

import itertools
import math
import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import Shape, sizes
from tensorpost_tensors.dtypes import TABLE, Array, DType

MAX_AXES = MAX_BLOCKS = 12  # as in oneDNN
_ASCEND_BLOCK_BYTES, _FRACTAL_ROWS = 32, 16

_TAG = re.compile(r"([a-zA-Z]+)((?:[1-9][0-9]{0,17}[a-z])*)")
# The logical order of the letters in a tag or an alias, by the set of them.
_ORDERS = {
    frozenset(order): order
    for order in [
        *(string.ascii_lowercase[:rank] for rank in range(1, MAX_AXES + 1)),
        *("x", "nc", "ncw", "nchw", "ncdhw"),
        *("oi", "oiw", "oihw", "oidhw", "goiw", "goihw", "goidhw"),
        *("tn", "tnc", "ldnc", "ldio", "ldgo", "ldigo"),
    ]
}

Cut = tuple[tuple[slice, ...], slice]
"""A box of one axis's digits, and the run of logical indices that it holds."""


@dataclass(frozen=True)
class Blocking:
    """A buffer in C order with a dimension for each axis in `outer`, then one for each (size, axis) in `blocks`.

    An axis's blocks are the digits of its index, highest first. They lie in that order, unless `inner` has another.
    """

    outer: tuple[int, ...]
    blocks: tuple[tuple[int, int], ...] = ()
    inner: tuple[int, ...] = ()

    @classmethod
    def named(cls, name: str, dtype: DType, rank: int) -> "Blocking":
        """The blocking that a name means for a tensor. Raises ValueError with the reason if there is none."""
        c0 = 8 * _ASCEND_BLOCK_BYTES // TABLE[dtype].bits
        match name.upper():
            case "ND":
                return cls(tuple(range(rank)))
            case "NC1HWC0":
                blocking = cls((0, 1, 2, 3), ((c0, 1),))
            case "FRACTAL_NZ":
                rows, columns = max(rank, 2) - 2, max(rank, 2) - 1
                blocking = cls((*range(rows), columns, rows), ((_FRACTAL_ROWS, rows), (c0, columns)))
            case "F8_128X4":  # tiles of 128 rows by 4 columns, in which rows that are 32 apart lie side by side
                rows, columns = max(rank, 2) - 2, max(rank, 2) - 1
                blocking = cls((*range(rows), rows, columns), ((4, rows), (32, rows), (4, columns)), inner=(1, 0, 2))
            case _:
                blocking = cls._parsed(name)
        if len(blocking.outer) != rank:
            raise ValueError(f"it is for rank {len(blocking.outer)}, but the logical shape has rank {rank}")
        return blocking

    @classmethod
    def _parsed(cls, tag: str) -> "Blocking":
        if not (parts := _TAG.fullmatch(tag)):
            raise ValueError("a tag is one letter for each axis, then any blocks as a size and a small letter")
        letters, blocks = parts[1], re.findall(r"([0-9]+)([a-z])", parts[2])
        order = _ORDERS.get(frozenset(letters.lower()), "")
        if len(order) != len(letters):
            raise ValueError("a tag names each axis once, as a, b, c... or as in nchw or goihw")
        if len(blocks) > MAX_BLOCKS:
            raise ValueError(f"a tag has at most {MAX_BLOCKS} blocks")
        if {letter.lower() for letter in letters if letter.isupper()} != {letter for _, letter in blocks}:
            raise ValueError("an axis must be a capital exactly when it has a block")
        return cls(
            tuple(map(order.index, letters.lower())), tuple((int(size), order.index(axis)) for size, axis in blocks)
        )

    @cached
    def _radices(self) -> list[list[int]]:
        """Each axis's block sizes, outermost first. An index is a number with these as the bases of its last digits."""
        return [[size for size, owner in self.blocks if owner == axis] for axis in range(len(self.outer))]

    @property
    def _stored_blocks(self) -> Sequence[int]:
        return self.inner or range(len(self.blocks))

    def padded(self, shape: Shape) -> Shape:
        """The logical shape, rounded up to whole blocks."""
        steps = map(math.prod, self._radices)
        return tuple((dim + (step - 1)) // step * step for dim, step in zip(shape, steps, strict=True))

    def offset(self, shape: tuple[int, ...], index: Sequence[int]) -> int:
        """Where in the buffer the element at a logical index lies."""
        padded, later = sizes(self.padded(shape)), [math.prod(radices) for radices in self._radices]
        offset = 0
        for axis in self.outer:
            offset = offset * (padded[axis] // later[axis]) + index[axis] // later[axis]
        digits = []
        for size, axis in self.blocks:
            later[axis] //= size
            digits.append(index[axis] // later[axis] % size)
        for block in self._stored_blocks:
            offset = offset * self.blocks[block][0] + digits[block]
        return offset

    def pairs(self, buffer: Array, plain: Array) -> Iterator[tuple[Array, Array]]:
        """Views of the buffer and of the plain array that hold the same elements, and between them all."""
        cuts = [list(_cuts(0, dim, radices)) for dim, radices in zip(plain.shape, self._radices, strict=True)]
        for box, runs in self._boxes(buffer, plain.shape, cuts):
            yield box, region(plain, runs).reshape(box.shape)  # splitting axes never copies

    def padding(self, buffer: Array, shape: tuple[int, ...]) -> Iterator[Array]:
        """Views of the buffer that together cover its padding. They may overlap."""
        padded = sizes(self.padded(shape))
        for axis in range(len(shape)):
            cuts = [
                list(_cuts(shape[axis] if other == axis else 0, padded[other], radices))
                for other, radices in enumerate(self._radices)
            ]
            yield from (box for box, _ in self._boxes(buffer, shape, cuts))

    def _boxes(
        self, buffer: Array, shape: tuple[int, ...], cuts: list[list[Cut]]
    ) -> Iterator[tuple[Array, list[slice]]]:
        if not buffer.size:
            return
        padded = sizes(self.padded(shape))
        # Each stored dimension, as its size, its axis, and its place among that axis's digits.
        stored = [(padded[axis] // math.prod(self._radices[axis]), axis, -1) for axis in self.outer]
        stored += [(*self.blocks[block], block) for block in self._stored_blocks]
        by_axis = sorted(range(len(stored)), key=lambda position: stored[position][1:])
        digits = buffer.reshape([size for size, *_ in stored]).transpose(by_axis)
        for chosen in itertools.product(*cuts):
            yield region(digits, [digit for box, _ in chosen for digit in box]), [run for _, run in chosen]


def _cuts(start: int, stop: int, radices: list[int], base: int = 0) -> Iterator[Cut]:
    """`range(start, stop)` as a few boxes of digits: a ragged head, whole blocks, and a ragged tail."""
    step = math.prod(radices)
    first, last = -(-start // step), stop // step
    if first < last:
        yield (slice(first, last), *(slice(None) for _ in radices)), slice(base + first * step, base + last * step)
    for low, high in [(start, stop)] if first > last else [(start, first * step), (last * step, stop)]:
        if low < high:
            digit = low // step
            for box, run in _cuts(low - digit * step, high - digit * step, radices[1:], base + digit * step):
                yield (slice(digit, digit + 1), *box), run


def region(array: Array, cuts: Sequence[slice]) -> Array:
    """A view of part of an array, even of a 0-d one."""
    return array[tuple(cuts)] if cuts else array
