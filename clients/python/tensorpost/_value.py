"""The graph of a program that is being built: each value knows the node that makes it, and each node its inputs."""

import copy
import inspect
import itertools
import os
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from tensorpost_tensors import values
from tensorpost_tensors.errors import InvalidRequest

from . import _documents as documents
from ._documents import TensorLike
from ._indexing import Index, indexing_calls

_serial_numbers = itertools.count()


def _binary(op: str, *, swapped: bool = False) -> Callable[["Operand", "Operand | TensorLike"], "Value"]:
    def apply(operand: "Operand", other: "Operand | TensorLike") -> "Value":
        return _apply(op, {"x": other, "y": operand} if swapped else {"x": operand, "y": other})

    return apply


class Operand:
    """Python's operators and indexing, which add nodes. A plugin cannot take a name that starts with `tensorpost.`."""

    __array_ufunc__ = None  # so that `array + value` comes to us
    __iter__ = None  # or Python would index it without end

    __add__, __radd__ = _binary("add"), _binary("add", swapped=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swapped=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", swapped=True)
    __truediv__, __rtruediv__ = _binary("realdiv"), _binary("realdiv", swapped=True)
    __pow__, __rpow__ = _binary("tensorpost.pow"), _binary("tensorpost.pow", swapped=True)
    __matmul__, __rmatmul__ = _binary("matmul"), _binary("matmul", swapped=True)
    __and__, __rand__ = _binary("logical_and"), _binary("logical_and", swapped=True)
    __or__, __ror__ = _binary("logical_or"), _binary("logical_or", swapped=True)
    __lt__, __gt__ = _binary("less"), _binary("greater")
    __le__, __ge__ = _binary("tensorpost.less_equal"), _binary("tensorpost.greater_equal")

    def __neg__(self) -> "Value":
        return _apply("neg", {"x": self})

    def __abs__(self) -> "Value":
        return _apply("tensorpost.abs", {"x": self})

    def __invert__(self) -> "Value":
        return _apply("logical_not", {"x": self})

    @property
    def T(self) -> "Value":
        """The same tensor with its axes reversed."""
        return _apply("transpose", {"x": self})

    def __getitem__(self, key: Index | tuple[Index, ...]) -> "Value":
        """NumPy's basic indexing. A bound may be a dimension's name, as in `x[:, :"length"]`."""
        value = value_of(self)
        for op, attrs in indexing_calls(key if isinstance(key, tuple) else (key,)):
            value = _apply(op, {"x": value}, attrs)
        return value


@dataclass(frozen=True)
class Ref(values.Ref, Operand):
    """A tensor in the server's store. In a program it is a constant, and takes Python's operators as a `Value` does."""

    version: str | None = field(default=None, compare=False, repr=False)
    """What `put_tensor` stored, for a later `if_match`."""


class Value(Operand):
    """A placeholder, a constant or a node's output. Python's operators, and indexing, add nodes to its program."""

    def __init__(self, stem: str, owner: object = None, *, node: "Node | None" = None, tensor: Any = None) -> None:
        self._stem = stem
        self._owner = owner  # None while it comes from unnamed constants alone, which any program may use
        self._node = node
        self._tensor = tensor
        self._source: object = None  # holding it keeps its id from being reused

    def __repr__(self) -> str:
        return f"<Value {self._stem}>"

    def __bool__(self) -> NoReturn:
        raise TypeError("a program's value has no data yet, so it is neither true nor false. Use ops.select_v2.")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise InvalidRequest(f"{self} is part of a program, and has no data. Use it with a ProgramBuilder's ops.")

    __hash__ = object.__hash__

    def __eq__(self, other: "Operand | TensorLike") -> "Value":  # type: ignore[override]
        return _apply("equal", {"x": self, "y": other})

    def __ne__(self, other: "Operand | TensorLike") -> "Value":  # type: ignore[override]
        return _apply("tensorpost.not_equal", {"x": self, "y": other})


Ports = dict[str, Value | list[Value]]


@dataclass(eq=False)
class Node:
    op: str
    inputs: Ports
    attrs: dict[str, Any]
    name: str
    outputs: Ports = field(default_factory=dict)
    serial_number: int = field(default_factory=_serial_numbers.__next__)

    def reads(self) -> Iterator[Value]:
        for port in self.inputs.values():
            yield from each(port)
        yield from (given for given in self.attrs.values() if isinstance(given, Value))


def each(port: Value | list[Value]) -> list[Value]:
    return port if isinstance(port, list) else [port]


def add_node(
    owner: object,
    op: str,
    inputs: Mapping[str, Any],
    attrs: Mapping[str, Any],
    counts: Mapping[str, int | None],
    name: str | None = None,
) -> dict[str, Any]:
    """The outputs of a new node. `counts` has the length of each list output, and None for the others."""
    ports = {key: _port(given) for key, given in inputs.items() if given is not None}
    node = Node(op, ports, {key: _attribute(given) for key, given in attrs.items()}, name or _calling_line())
    for value in node.reads():
        owner = shared_owner(owner, value)
    stem = op.removeprefix("tensorpost.")
    for key, count in counts.items():
        made = [Value(stem, owner, node=node) for _ in range(1 if count is None else count)]
        node.outputs[key] = made[0] if count is None else made
    return {key: copy.copy(port) if isinstance(port, list) else port for key, port in node.outputs.items()}


def _calling_line() -> str:
    """Where the program's author made this call. As a node's name, it leads from an error or a profile to the code."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


def shared_owner(owner: object, value: Value) -> object:
    if owner and value._owner and owner is not value._owner:
        raise InvalidRequest(f"{value} belongs to another program.")
    return owner or value._owner


_constants: weakref.WeakValueDictionary[int, Value] = weakref.WeakValueDictionary()
"""By the id of what each was made from, so that tied weights are one constant."""


def value_of(given: Any) -> Value:
    """A value itself, or a constant that holds what `given` holds now. Its caller may refill it afterwards."""
    if isinstance(given, Value):
        return given
    tensor, known = documents.tensor(given, "constants"), _constants.get(id(given))
    if known is None or not _is_unchanged(known._tensor, tensor):
        known = _constants[id(given)] = Value("constant", tensor=copy.deepcopy(tensor))
        known._source = given
    return known


def _is_unchanged(kept: Any, now: Any) -> bool:
    """Bare numbers never count as the same constant, since each use may give them another dtype."""
    if isinstance(kept, np.ndarray) and isinstance(now, np.ndarray):
        return (kept.dtype, kept.shape, kept.tobytes()) == (now.dtype, now.shape, now.tobytes())
    return isinstance(kept, values.Ref) and isinstance(now, values.Ref) and kept == now


def _apply(op: str, inputs: Mapping[str, Any], attrs: Mapping[str, Any] | None = None) -> Value:
    result: Value = add_node(None, op, inputs, attrs or {}, {"out": None})["out"]
    return result


def _port(given: Any) -> Value | list[Value]:
    if isinstance(given, list | tuple) and not documents.is_bare(given):
        return [value_of(item) for item in given]
    return value_of(given)


def _attribute(given: Any) -> Any:
    """A value feeds a whole attribute, so a list that holds values is joined into one."""
    if isinstance(given, list | tuple) and any(isinstance(item, Operand) for item in given):
        items = [_apply("reshape", {"x": item}, {"shape": [-1]}) for item in given]
        return _apply("concat", {"x": items})
    return value_of(given) if isinstance(given, Operand) else documents.attribute(given)
