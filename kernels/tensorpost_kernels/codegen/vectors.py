"""Memory as vectors: pointers, loops with a masked tail, folds across lanes, and transposition in registers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tensorpost_tensors.dtypes import NUMPY, DType

from ..runtime.machine import cpu
from .casts import cast, widen
from .ir import Index, Value, alike, call, compute, constant, do, llvm_type, loop, select, shuffle, smaller, when

LANES = {"AVX-512": 16, "AVX2": 8}.get(cpu().isa, 4)
"""How many float32 values one register holds."""
REGISTERS = 32 if cpu().isa in ("AVX-512", "NEON") else 16
CACHE_LINE = 16
"""In float32 values."""
STREAMING_BYTES = 12 * 1024 * 1024
"""A larger result would push its own start out of the cache, so it is better written past it."""

Mask = Value | None
"""The lanes that count. None stands for all of them."""


@dataclass(frozen=True, eq=False)
class Pointer:
    """The address of an array's element. Adding to it counts in elements."""

    dtype: DType
    name: str

    @classmethod
    def at(cls, address: Value, dtype: DType = "int64") -> "Pointer":
        return cls(dtype, compute(f"inttoptr {address} to ptr"))

    def __str__(self) -> str:
        return f"ptr {self.name}"

    def __add__(self, offset: Index) -> "Pointer":
        return Pointer(self.dtype, compute(f"getelementptr {llvm_type(self._stored)}, {self}, {alike(offset)[0]}"))

    def __getitem__(self, index: Index) -> Value:
        return self.load(index, lanes=1)

    def __setitem__(self, index: Index, value: Value) -> None:
        self.store(index, value)

    @property
    def address(self) -> Value:
        return Value("int64", 1, compute(f"ptrtoint {self} to i64"))

    def opaque(self) -> "Pointer":
        """The same address, which LLVM will keep in a register, where it might have worked it out again in a loop."""
        return Pointer(self.dtype, compute(f'call ptr asm "", "=r,0"({self})'))

    @property
    def _stored(self) -> DType:
        return "uint8" if self.dtype == "bool" else self.dtype

    def load(self, index: Index, mask: Mask = None, lanes: int = LANES) -> Value:
        """Consecutive elements. Lanes outside the mask touch no memory, and are zero."""
        zero, address = constant(0, self._stored, lanes if mask is None else mask.lanes), self + index
        if mask is None:
            loaded = compute(f"load {zero.type}, {address}, align {NUMPY[self.dtype].itemsize}")
        else:
            loaded = call(f"llvm.masked.load.{zero.suffix}.p0", zero.type, address, mask, zero)
        return cast(zero.like(loaded), self.dtype)

    def read(self, index: Index, mask: Mask = None, lanes: int = LANES) -> Value:
        """As `load`, with 16-bit floats widened."""
        return widen(self.load(index, mask, lanes))

    def store(self, index: Index, value: Value, mask: Mask = None, *, streaming: bool = False) -> None:
        """Write consecutive elements, cast to this dtype. A `streaming` store skips the cache, and must be aligned."""
        value, address = cast(cast(value, self.dtype), self._stored), self + index
        itemsize = NUMPY[self.dtype].itemsize
        if mask is not None:
            call(f"llvm.masked.store.{value.suffix}.p0", "void", value, address, mask)
        elif streaming:
            do(f"store {value}, {address}, align {min(64, itemsize * value.lanes)}, !nontemporal !0")
        else:
            do(f"store {value}, {address}, align {itemsize}")

    def prefetch(self, index: Index, level: int = 2) -> None:
        """Start to bring an element into the cache of that level. The address need not be valid."""
        call("llvm.prefetch.p0", "void", self + index, "i32 0", f"i32 {4 - level}", "i32 1")


def finish_streaming() -> None:
    """Streaming stores are weakly ordered: other threads see them only after this."""
    call("llvm.x86.sse.sfence", "void") if cpu().is_x86 else do("fence seq_cst")


def first_lanes(count: Index, lanes: int = LANES) -> Value:
    """The mask of the first `count` lanes. `count` may be negative, or more than there are."""
    numbers = Value("int32", lanes, "<" + ", ".join(f"i32 {lane}" for lane in range(lanes)) + ">")
    return numbers < cast(smaller(count, lanes), "int32")


def vectors(start: Index, stop: Index, lanes: int = LANES) -> Iterator[tuple[Value, Mask]]:
    """The index and mask of each vector in a range. The body is traced twice: for whole vectors, and for the tail."""
    first, end = alike(start, stop)
    tail = end - ((end - first) & (lanes - 1))
    for index in loop(first, tail, lanes):
        yield index, None
    with when(tail < end):
        yield tail, first_lanes(end - tail, lanes)


def write_line(
    target: Pointer, count: Index, value_at: Callable[[Value, Mask], Value], *, streaming: bool = False
) -> None:
    """Fill `count` elements from a function of an index and a mask. If `streaming`, any alignment will do."""
    itemsize = NUMPY[target.dtype].itemsize
    head = constant(0)
    if streaming:
        head = smaller((0 - target.address) % (LANES * itemsize) // itemsize, count)
        with when(head > 0):
            target.store(0, value_at(constant(0), first_lanes(head)), first_lanes(head))
    for index, mask in vectors(head, count):
        target.store(index, value_at(index, mask), mask, streaming=streaming)


def masked(value: Value, mask: Mask, otherwise: Value | float) -> Value:
    return value if mask is None else select(mask, value, otherwise)


def fold_lanes(value: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """One number from all lanes, combined in pairs."""
    while value.lanes > 2:
        half = value.lanes // 2
        value = combine(shuffle(value, value, range(half)), shuffle(value, value, range(half, 2 * half)))
    return combine(value.lane(0), value.lane(1))


def any_lane(mask: Value) -> Value:
    if mask.lanes == 1:
        return mask
    return Value("bool", 1, call(f"llvm.vector.reduce.or.{mask.suffix}", "i1", mask))


def transposed(rows: list[Value]) -> list[Value]:
    """The columns of a square of vectors."""
    if not len(rows) == LANES == 8:
        return _zipped(rows)
    # AVX2 shuffles cheaply only within each half of a register, so the halves change places just once.
    pairs = list(zip(_zipped(rows[:4]), _zipped(rows[4:]), strict=True))
    return [shuffle(*pair, [half + lane for lane in (0, 1, 2, 3, 8, 9, 10, 11)]) for half in (0, 4) for pair in pairs]


def _zipped(rows: list[Value]) -> list[Value]:
    """Transpose each of the squares that lie side by side. A round zips the upper half of the rows with the lower."""
    side, lanes = len(rows), rows[0].lanes
    low = [lane - lane % side + lane % side // 2 + lanes * (lane % 2) for lane in range(lanes)]
    for _ in range(side.bit_length() - 1):
        pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
        rows = [shuffle(*pair, [pick + half for pick in low]) for pair in pairs for half in (0, side // 2)]
    return rows


def clear(scratch: Pointer, count: Index) -> None:
    """Zero a whole number of vectors."""
    for index in loop(0, count, LANES):
        scratch.store(index, constant(0, scratch.dtype, LANES))


def copy_rows(target: Pointer, target_pitch: Index, source: Pointer, pitch: Index, rows: Index, columns: Index) -> None:
    """Copy a matrix, casting it. A pitch is the distance between rows."""
    for row in loop(rows):
        for column, mask in vectors(0, columns):
            target.store(row * target_pitch + column, source.load(row * pitch + column, mask), mask)


def copy_transposed(
    target: Pointer, target_pitch: Index, source: Pointer, pitch: Index, rows: Index, columns: Index, side: int = LANES
) -> None:
    """As `copy_rows`, but the source's rows become the target's columns."""

    def copy_square(row: Value, column: Value, *, whole: bool) -> None:
        # A square that hangs over an edge repeats the last line, since even a masked access to another page is slow.
        def lines(start: Value, count: Index) -> list[Value]:
            return [start + at if whole else smaller(start + at, count - 1) for at in range(side)]

        across, down = (None, None) if whole else (first_lanes(columns - column, side), first_lanes(rows - row, side))
        square = [cast(source.load(line * pitch + column, across, side), target.dtype) for line in lines(row, rows)]
        for line, value in reversed(list(zip(lines(column, columns), transposed(square), strict=True))):
            target.store(line * target_pitch + row, value, down)  # backwards, so that the real last line wins

    for row in loop(0, rows, side):
        for column in loop(0, columns, side):
            is_whole = (row + side <= rows) & (column + side <= columns)
            with when(is_whole):
                copy_square(row, column, whole=True)
            with when(~is_whole):
                copy_square(row, column, whole=False)
