"""Dimensions, which are sizes or names, and the description of a tensor without its data."""

import math
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .dtypes import NUMPY, DType
from .errors import InvalidRequest, TooLarge, quote

MAX_RANK = 32
MAX_LIST_LENGTH = 4096
_MAX_ELEMENTS = 2**56  # NumPy cannot describe a larger array of 8-byte values, not even an empty one


class Symbol:
    """A dimension whose size is not known yet.

    It lets a shape rule be written as if for numbers. Arithmetic gives a nameless symbol, unless its result is sure.
    A comparison is true only if it is certain, so `if size != 3: raise ...` waits until the size is known.
    Tuples do not compare that way: use `differ` for whole shapes.
    """

    __slots__ = ("name",)

    def __init__(self, name: str | None = None) -> None:
        self.name = name

    def __repr__(self) -> str:
        return "?" if self.name is None else quote(self.name)

    def __hash__(self) -> int:
        return hash(self.name)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Symbol) and self.name is not None and self.name == other.name)

    def __bool__(self) -> bool:
        return False

    def _uncertain(self, other: object) -> bool:
        return False

    def _unchanged_by_zero(self, other: "Dim") -> "Symbol":
        return self if other == 0 else Symbol()

    def _unchanged_by_one(self, other: "Dim") -> "Symbol":
        return self if other == 1 else Symbol()

    def _times(self, other: "Dim") -> "Dim":
        return 0 if other == 0 else self._unchanged_by_one(other)

    def _unknown(self, other: "Dim" = 0) -> "Symbol":
        return Symbol()

    __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _uncertain
    __add__ = __radd__ = __sub__ = _unchanged_by_zero
    __mul__ = __rmul__ = _times
    __floordiv__ = _unchanged_by_one
    __rsub__ = __rfloordiv__ = __mod__ = __rmod__ = __neg__ = _unknown


Dim = int | Symbol
Shape = tuple[Dim, ...]


def product(dims: Iterable[Dim]) -> Dim:
    """The number of elements in a shape."""
    return math.prod(dims)


def differ(first: Shape, second: Shape) -> bool:
    """Whether two shapes are certain to be unequal."""
    return len(first) != len(second) or any(map(operator.ne, first, second))


def sizes(shape: Iterable[Dim]) -> tuple[int, ...]:
    """A shape that is known to hold no names, as plain sizes."""
    known: Any = tuple(shape)
    assert isinstance(math.prod(known), int), f"the sizes of {known} are not all known"
    return known  # type: ignore[no-any-return]


def size(dim: Dim) -> int:
    """A dimension that is known not to be a name."""
    assert isinstance(dim, int), f"the size of {dim} is not known"
    return dim


class Spec(NamedTuple):
    """A tensor without its data. A `format` of None means plain C order."""

    dtype: DType
    shape: Shape
    format: str | None = None

    def __str__(self) -> str:
        return f"{self.dtype} {list(self.shape)}"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> Dim:
        """The bytes of the plain form in memory, where a 4-bit value has a byte to itself."""
        return math.prod(self.shape) * NUMPY[self.dtype].itemsize

    def document(self) -> dict[str, Any]:
        """As it travels: a named dimension is its name, and one computed from a name is null."""
        shape = [dim.name if isinstance(dim, Symbol) else dim for dim in self.shape]
        return {"dtype": self.dtype, "shape": shape} | ({"format": self.format} if self.format else {})


def whole_number(value: object) -> int | None:
    """`value` as an int, if it is a whole number written in any way: 2, 2.0 or 2e0."""
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    return int(value) if isinstance(value, float | np.floating) and value.is_integer() else None


def read_shape(value: object, field: str, *, names: bool = False) -> Shape:
    """A shape from a request. With `names`, a dimension may be a name, or null for an unknown size."""
    if not isinstance(value, list | tuple):
        raise InvalidRequest(f"a shape is a list of sizes such as [2, 3], but got {quote(value)}.", field)
    _check_rank(len(value), field)
    shape: list[Dim] = []
    for dim in value:
        if (extent := dim if type(dim) is int else whole_number(dim)) is not None and extent >= 0:
            shape.append(extent)
        elif names and (dim is None or isinstance(dim, str)):
            shape.append(Symbol(dim))
        else:
            wanted = "a whole number from 0 up" + (", or a name" if names else "")
            raise InvalidRequest(f"each dimension must be {wanted}, but got {quote(dim)}.", field, code="invalid_shape")
    return check_shape(tuple(shape), field)


def check_shape(shape: Shape, field: str) -> Shape:
    """`shape`, if an array can have it."""
    if len(shape) <= MAX_RANK and 0 < math.prod(shape) <= _MAX_ELEMENTS:
        return shape
    _check_rank(len(shape), field)
    if math.prod([dim for dim in shape if isinstance(dim, int) and dim]) > _MAX_ELEMENTS:
        raise TooLarge(f"the shape {quote(list(shape))} is too large: its sizes multiply to over 2^56.", field)
    return shape


def _check_rank(rank: int, field: str) -> None:
    if rank > MAX_RANK:
        raise InvalidRequest(f"the rank is {rank}, but may be at most {MAX_RANK}.", field, code="invalid_shape")
