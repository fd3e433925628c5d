"""What translations compute with: tensors and sizes that stand for those of a later run."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

from tensorpost_tensors.dims import MAX_LIST_LENGTH
from tensorpost_tensors.dtypes import Array, DType

from ...core.binding import each
from ...core.declaration import Operator

MAX_ENTRIES = 64


class Refusal(Exception):
    """A node asks for what we cannot compute. The text says what, as in "the mode 'cubic' is not supported"."""


class Unknown(Refusal):
    """A translation needs a rank, a size or a constant that only a run will tell."""


class Graph(Protocol):
    """The part of the builder that values call."""

    def op(self, name: str, /, *inputs: Any, **attrs: Any) -> Any: ...

    def sizes(self, sizes: Any) -> "Value": ...

    def size_of(self, value: "Value", axis: int) -> "Size": ...


def _on_sizes(name: str, *, swapped: bool = False) -> Callable[["Size", "Extent"], "Extent"]:
    def method(self: "Size", other: "Extent") -> "Extent":
        if isinstance(other, Value):
            return NotImplemented
        graph = self.source.graph
        operands = [graph.sizes([self]), graph.sizes([other])]
        result: Value = graph.op(name, *(operands[::-1] if swapped else operands))
        return result.entries()[0]

    return method


@dataclass(eq=False, repr=False)
class Size:
    """A whole number that only a run will tell: the size of an axis of `source`, or one of its elements.

    Two are equal only if they are certain to be. Arithmetic adds nodes, and `//` truncates.
    """

    name: str
    source: "Value"
    index: int
    is_axis: bool
    natural: bool
    """Whether it is certain not to be negative."""

    def __repr__(self) -> str:
        return repr(self.name) if self.is_named else self.name

    @property
    def is_named(self) -> bool:
        """Whether it is a dimension that a placeholder names."""
        return not self.name.startswith("?")

    def _undecided(self, other: object = None) -> bool:
        raise Unknown("it needs a size that is known only when the model runs")

    __bool__ = __index__ = __lt__ = __le__ = __gt__ = __ge__ = _undecided
    __add__ = __radd__ = _on_sizes("add")
    __mul__ = __rmul__ = _on_sizes("mul")
    __sub__, __rsub__ = _on_sizes("sub"), _on_sizes("sub", swapped=True)
    __floordiv__, __rfloordiv__ = _on_sizes("div"), _on_sizes("div", swapped=True)
    __mod__, __rmod__ = _on_sizes("mod"), _on_sizes("mod", swapped=True)

    def __neg__(self) -> "Extent":
        return self * -1


Extent: TypeAlias = int | Size


def _binary(name: str, *, swapped: bool = False) -> Callable[["Value", Any], "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        chosen = "div" if name == "realdiv" and "int" in self.dtype else name
        result: Value = self.graph.op(chosen, *((other, self) if swapped else (self, other)))
        return result

    return method


@dataclass(eq=False, repr=False)
class Value:
    """A tensor of the program. A number or a `Size` beside it in arithmetic takes its dtype."""

    graph: Graph
    dtype: DType
    dims: tuple[Extent, ...] | None = None
    """Its shape, or None if not even the rank is known."""
    constant: Array | None = None
    node: "Node | None" = None
    folded_from: "Node | None" = None
    """The `dequantize_linear` that a constant was worked out from."""
    fixed: bool = False
    """Whether it follows from constants alone, even if it is too large to be worked out now."""
    elements: list[Extent] | None = None
    """Its elements in C order, if they are a few whole numbers that follow from shapes."""
    name: str | None = None
    __array_ufunc__ = None  # so that `array * value` comes to `__rmul__`

    def __repr__(self) -> str:
        return f"{self.dtype} {'of unknown rank' if self.dims is None else list(self.dims)}"

    @property
    def shape(self) -> tuple[Extent, ...]:
        if self.dims is None:
            raise Unknown("it needs the rank of a tensor whose rank is known only when the model runs")
        return self.dims

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def sizes(self) -> tuple[int, ...]:
        """Its shape, without which the node is refused."""
        return tuple(map(int, self.shape))

    @property
    def is_few(self) -> bool:
        """Whether it is certain to have so few elements that each can be followed."""
        return self.dims is not None and not sizes_in(self.dims) and math.prod(self.sizes) <= MAX_ENTRIES

    def known(self, what: str) -> Array:
        """Its constant, without which the node is refused."""
        if self.constant is None:
            raise Unknown(f"{what} must be a constant, but is known only when the model runs")
        return self.constant

    def entries(self) -> list[Extent]:
        """Its elements, which must be a few whole numbers."""
        if (
            self.elements is None
            and not self.is_few
            and (self.constant is None or self.constant.size > MAX_LIST_LENGTH)
        ):
            raise Unknown(f"it needs a short list of a known length, but got {self}")
        if self.constant is not None:
            return self.constant.ravel().tolist()
        if self.elements is None:
            self.elements = [self.graph.size_of(self, ~index) for index in range(math.prod(self.sizes))]
        return list(self.elements)

    def shaped(self, shape: Sequence[Extent | None]) -> "Value":
        """Itself, having noted a shape that the operator's own rule could not tell. None is an unknown size."""
        if self.constant is None:
            had = self.dims if self.dims is not None and len(self.dims) == len(shape) else [None] * len(shape)
            best = [old if isinstance(old, int) or new is None else new for old, new in zip(had, shape, strict=True)]
            self.dims = tuple(self.graph.size_of(self, axis) if dim is None else dim for axis, dim in enumerate(best))
        return self

    def of_rank(self, rank: int) -> "Value":
        """Itself, or a copy with the rank that its reader needs. In another branch it may have another."""
        return self if self.dims is not None else self._op("reorder").shaped([None] * rank)

    def made_by(self, *operators: str) -> "Node | None":
        """The node that gives it as its first output, if that has one of these operators."""
        node = self.node
        return node if node and node.operator.name in operators and node.results[0] is self else None

    def _op(self, name: str, /, *inputs: Any, **attrs: Any) -> "Value":
        result: Value = self.graph.op(name, self, *inputs, **attrs)
        return result

    def cast(self, dtype: DType) -> "Value":
        return self if dtype == self.dtype else self._op("cast", out_dtype=dtype)

    def reshape(self, shape: "Sequence[Extent] | Value") -> "Value":
        """As in NumPy: one entry may be -1, and 0 is a size."""
        return self._op("reshape", shape=shape, allowzero=1)

    def transpose(self, *perm: int) -> "Value":
        return self._op("transpose", perm=perm)

    def unsqueeze(self, *axes: int) -> "Value":
        return self._op("unsqueeze", axes=axes) if axes else self

    def squeeze(self, *axes: int) -> "Value":
        return self._op("drop_axes", axes=axes) if axes else self

    def cut(self, axis: int, start: Extent = 0, stop: Extent = 2**63 - 1) -> "Value":
        """`start:stop` along one axis."""
        return self._op("strided_slice", axes=[axis], starts=[start], ends=[stop])

    def take(self, axis: int, index: Any) -> "Value":
        return self._op("gather", index, axis=axis)

    def __neg__(self) -> "Value":
        return self._op("neg")

    def __invert__(self) -> "Value":
        return self._op("logical_not")

    __add__, __radd__ = _binary("add"), _binary("add", swapped=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swapped=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", swapped=True)
    __truediv__, __rtruediv__ = _binary("realdiv"), _binary("realdiv", swapped=True)
    __matmul__, __rmatmul__ = _binary("matmul"), _binary("matmul", swapped=True)
    __and__, __or__ = _binary("logical_and"), _binary("logical_or")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")


@dataclass(eq=False, repr=False)
class Node:
    """An attribute is plain, a list that holds a `Size`, or the `Value` that feeds it."""

    operator: Operator
    inputs: dict[str, Any]
    attrs: dict[str, Any]
    outputs: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    when: Value | None = None
    fed: dict[str, Value] = field(default_factory=dict)
    """The values of those attributes that cannot be written down."""

    @property
    def operands(self) -> list[Value]:
        return [value for values in self.inputs.values() for value in each(values)]

    @property
    def results(self) -> list[Value]:
        return [value for values in self.outputs.values() for value in each(values)]

    @property
    def is_plain(self) -> bool:
        """Whether all its attributes are known."""
        return not any(isinstance(attr, Value) or sizes_in(attr) for attr in self.attrs.values())

    def attr(self, name: str) -> Any:
        """An attribute, or its default."""
        return self.attrs.get(name, self.operator.attributes[name].default)


def sizes_in(attr: Any) -> list[Size]:
    return [entry for entry in (attr if isinstance(attr, tuple | list) else [attr]) if isinstance(entry, Size)]
