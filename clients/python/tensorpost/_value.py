"""A tensor within a program that is being built."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from ._documents import TensorLike

if TYPE_CHECKING:
    from ._builder import ProgramBuilder

_PAST_ANY_END = 2**62


def _binary(op: str, *, swapped: bool = False) -> Callable[["Value", "Value | TensorLike"], "Value"]:
    def apply(value: "Value", other: "Value | TensorLike") -> "Value":
        result: Value = getattr(value._builder.ops, op)(*((other, value) if swapped else (value, other)))
        return result

    return apply


class Value:
    """A placeholder, a constant or a node's output. Python's operators, and slices, add nodes to its program."""

    __array_ufunc__ = None  # so that `array + value` comes to us
    __iter__ = None  # or Python would index it without end

    def __init__(self, builder: "ProgramBuilder", stem: str) -> None:
        self._builder = builder
        self._stem = stem

    def __repr__(self) -> str:
        return f"<Value {self._stem}>"

    def __bool__(self) -> NoReturn:
        raise TypeError("a program's value has no data yet, so it is neither true nor false. Use ops.select_v2.")

    __add__, __radd__ = _binary("add"), _binary("add", swapped=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swapped=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", swapped=True)
    __truediv__, __rtruediv__ = _binary("realdiv"), _binary("realdiv", swapped=True)
    __matmul__, __rmatmul__ = _binary("matmul"), _binary("matmul", swapped=True)
    __and__, __rand__ = _binary("logical_and"), _binary("logical_and", swapped=True)
    __or__, __ror__ = _binary("logical_or"), _binary("logical_or", swapped=True)
    __lt__, __gt__ = _binary("less"), _binary("greater")
    __hash__ = object.__hash__

    def __eq__(self, other: "Value | TensorLike") -> "Value":  # type: ignore[override]
        return self._builder.ops.equal(self, other)

    def __ne__(self, other: "Value | TensorLike") -> "Value":  # type: ignore[override]
        return ~(self == other)

    def __le__(self, other: "Value | TensorLike") -> "Value":
        return (self < other) | (self == other)

    def __ge__(self, other: "Value | TensorLike") -> "Value":
        return (self > other) | (self == other)

    def __neg__(self) -> "Value":
        return self._builder.ops.neg(self)

    def __invert__(self) -> "Value":
        return self._builder.ops.logical_not(self)

    def __getitem__(self, key: int | slice | tuple[int | slice, ...]) -> "Value":
        """Integers and slices of the leading axes. A bound may be a dimension's name, as in `x[:, :"length"]`."""
        axes, starts, ends, dropped = [], [], [], []
        for axis, part in enumerate(key if isinstance(key, tuple) else [key]):
            if hasattr(part, "__index__") and not isinstance(part, slice | bool):
                dropped.append(axis)
                part = slice(part, part + 1 or None)
            if not isinstance(part, slice) or part.step not in (None, 1):
                raise TypeError(f"expected an integer or a slice with no step, but got {part!r}. Use ops.gather.")
            if part != slice(None):
                axes.append(axis)
                starts.append(part.start or 0)
                ends.append(_PAST_ANY_END if part.stop is None else part.stop)
        if not axes:
            return self
        return self._builder.ops.slice(self, axes=axes, starts=starts, ends=ends, decrease_axis=dropped)
