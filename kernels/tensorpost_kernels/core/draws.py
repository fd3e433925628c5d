"""What an operator's case hint is written with. A hint chooses shapes and attributes; data comes later."""

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from tensorpost_tensors.dims import Spec, read_shape, sizes
from tensorpost_tensors.dtypes import Array, DType
from tensorpost_tensors.values import spec_of

from .binding import Operand, bind
from .declaration import Operator
from .reference import run_reference

T = TypeVar("T")
Sizes = tuple[int, ...]
Fill = Callable[[np.random.Generator, Sizes, Mapping[str, Any]], Array]
"""Makes an input's values, from its shape and the inputs drawn before it."""
Edge = Literal["empty", "0-d", "long", "big"]
"""What a case aims at. A long one has long axes where the operator works, and a big one has many elements."""
Values = Literal["any", "finite", "positive", "often zero"] | Fill

_AROUND_VECTORS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129, 255, 257, 1025)
_MOST_ELEMENTS = 4096
_LONG = (4099, 4133, 5003, 8209)  # past the largest blocks that kernels take whole
_LEAST_WORKING_AXIS = 129
_USUAL: dict[str, tuple[Any, ...]] = {
    "bool": (False, True),
    "int": (0, 1, 2, -3),
    "float": (1.0, 0.5, 2.0, -0.1),
    "number": (3, -2, 0.5, 0.1, 1e-7),
}


class Planned(NamedTuple):
    """An input without its data yet."""

    spec: Spec
    values: Values = "any"


class Decks:
    """Deals every option once, in a shuffled order, before any comes again. So a few cases cover them all."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self._left: dict[Hashable, list[int]] = {}

    def deal(self, key: Hashable, options: Sequence[T]) -> T:
        left = self._left.setdefault((key, len(options)), [])
        if not left:
            left += self.rng.permutation(len(options)).tolist()
        return options[left.pop()]


@dataclass
class Draw:
    """One attempt at a case. What the caller has fixed overrides what the hint offers, so use what each call returns.

    A hint need not be careful: a case that the operator refuses is drawn again.
    """

    operator: Operator
    decks: Decks
    dtypes: Mapping[str, DType]
    attrs: dict[str, Any]
    fixed_shapes: Mapping[str, Any]
    varies: Callable[[str], bool]
    ranks: Sequence[int]
    edge: Edge | None
    inputs: dict[str, Any] = field(default_factory=dict)
    always: Collection[str] = ()

    def pick(self, *options: T) -> T:
        """One of the options."""
        return options[self.decks.rng.integers(len(options))]

    def between(self, low: int, high: int) -> int:
        """A whole number from `low` to `high`, both included."""
        return int(self.decks.rng.integers(low, max(low, high) + 1))

    def size(self, most: int = 257) -> int:
        """A size at or beside a vector width. In a long or a big case it may be far more than `most`."""
        if self.edge == "long" and most >= _LEAST_WORKING_AXIS:
            return self.pick(*_LONG)
        if self.edge == "long" and self.pick(True, False):  # which keeps the whole case small
            return self.between(1, min(most, 3))
        if self.edge == "big" and most > 1:
            return most * self.pick(1, 2, 4, 8) + self.pick(0, 2)
        return self.decks.deal("size", [size for size in _AROUND_VECTORS if size <= max(most, 1)])

    def batch(self) -> int:
        """A small size, or 0 in a case that aims at empty tensors."""
        return 0 if self.edge == "empty" else self.between(1, 3)

    def dims(self, least: int = 0, most: int = 4) -> Sizes:
        """A shape with a rank from `least` to `most`, whose last size lies around a vector width."""
        if self.edge == "0-d" and not least:
            return ()
        usual = [rank for rank in self.ranks if max(least, 1) <= rank <= most]
        rank = self.pick(*usual or [rank for rank in self.ranks if rank >= least][:1] or [least])
        if self.edge in ("long", "big"):
            last = self.pick(*_LONG) if self.edge == "long" else self.pick(33, 257, 1025) if rank > 1 else 1
            rest = self.between(2, 3) if self.edge == "long" else 2**16 // last + self.between(3, 9)
            return (*[1] * (rank - 2), rest, last) if rank > 1 else (last if self.edge == "long" else rest,)
        dims = [self.size(1025)]
        while len(dims) < rank:
            dims.insert(0, self.size(min(33, _MOST_ELEMENTS // math.prod(dims))))
        if self.edge == "empty":
            dims[self.between(0, len(dims) - 1)] = 0
        return tuple(dims)

    def given(self, name: str, axis: int, otherwise: int) -> int:
        """The size of an input that is yet to be drawn, if the caller has fixed it."""
        shape = self.fixed_shapes.get(name, ())
        return int(shape[axis]) if -len(shape) <= axis < len(shape) else otherwise

    def attr(self, name: str, *options: Any) -> Any:
        """Set an attribute to one of the options, or to a usual value of its type, unless it is settled already."""
        attribute = self.operator.attributes[name]
        if name not in self.attrs:
            if not attribute.required and not self.varies(name):
                return attribute.default
            usual = _USUAL.get(attribute.type.removesuffix("[]").replace("dim", "int"), ())
            options = options or attribute.choices or usual or (attribute.default,)
            self.attrs[name] = self.decks.deal(name, options)
        return attribute.read(self.attrs, names=False)

    def tensor(self, name: str, shape: Sequence[int], values: Values = "any") -> Sizes:
        """Add an input, or one more tensor to a list input, and return its shape."""
        is_list = self.operator.inputs[name].kind == "list"
        if name in self.fixed_shapes:
            fixed = self.fixed_shapes[name]
            shape = fixed[len(self.inputs.get(name, ())) % len(fixed)] if is_list else fixed
        planned = Planned(Spec(self.dtypes[name], read_shape(list(shape), f"inputs.{name}")), values)
        self.inputs[name] = [*self.inputs.get(name, ()), planned] if is_list else planned
        return sizes(planned.spec.shape)

    def has(self, name: str) -> bool:
        """Whether this case is to have an optional input."""
        if name in self.always:
            return True
        return name in self.fixed_shapes or (self.varies(name) and self.decks.deal(name, (True, True, False)))

    def length(self, name: str) -> int:
        """How many tensors a list input is to have."""
        fixed = len(self.fixed_shapes.get(name, ()))
        return fixed if fixed > 1 else self.decks.deal(name, (1, 2, 3, 9))

    def broadcast_with(self, shape: Sizes) -> Sizes:
        """`shape`, or a shape that broadcasts to it. A caller who fixes shapes gets no surprises."""
        if bool(self.fixed_shapes) or self.decks.deal("broadcast", (True, False)):
            return shape
        return tuple(self.pick(dim, dim, 1) for dim in shape[self.between(0, len(shape)) :])

    def settle_choices(self) -> None:
        """Draw each flag and each choice that the hint has left open."""
        for name, attribute in self.operator.attributes.items():
            if attribute.type == "bool" or (attribute.type == "string" and attribute.choices):
                self.attr(name)

    def result_of(self, forward: Operator, output: str) -> Sizes:
        """The shape that a gradient's forward operator gives for the inputs and attributes so far."""
        self.settle_choices()
        operands = {name: Operand(self.inputs[name].spec) for name in forward.inputs if name in self.inputs}
        return sizes(bind(forward, operands, self.attrs).outputs[output].shape)

    def computed_by(self, forward: Operator, output: str) -> Fill:
        """The values of a forward result, for a gradient that reads it."""

        def compute(rng: object, shape: object, inputs: Mapping[str, Any]) -> Array:
            taken = {name: inputs[name] for name in forward.inputs if name in inputs}
            call = bind(forward, {name: Operand(spec_of(array)) for name, array in taken.items()}, self.attrs)
            return np.asarray(run_reference(call, taken)[output])

        return compute


def elementwise(draw: Draw, values: Values = "any") -> None:
    """The hint of an operator that has none: inputs that broadcast together, and usual values for each attribute."""
    fixed = [shape for name, shape in draw.fixed_shapes.items() if draw.operator.inputs[name].kind != "list"]
    shape = max(fixed, key=len) if fixed else draw.dims()
    names = [name for name, port in draw.operator.inputs.items() if port.kind != "optional" or draw.has(name)]
    crossed = len(names) > 1 and draw.pick(False, False, True)
    for index, name in enumerate(names):
        for _ in range(draw.length(name) if draw.operator.inputs[name].kind == "list" else 1):
            draw.tensor(name, draw.broadcast_with(shape) if index or crossed else shape, values)
    for name in draw.operator.attributes:
        draw.attr(name)


def whole_numbers(low: int, high: int) -> Fill:
    """Values from `low` up to but not including `high`, such as indices."""
    return lambda rng, shape, inputs: rng.integers(low, max(high, low + 1), shape)
