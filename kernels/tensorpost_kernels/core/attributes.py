"""An operator's attributes: their types, read from annotations, and their values, read from requests."""

import pickle
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from inspect import Parameter
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np

from tensorpost_tensors.dims import MAX_LIST_LENGTH, Dim, Symbol, whole_number
from tensorpost_tensors.dtypes import ALL, EVERY, DType, read_dtype
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.literals import read_number, round_number
from tensorpost_tensors.names import suggest

Ints = tuple[int, ...]
Floats = tuple[float, ...]
Dims = tuple[Dim, ...]
"""Integers, any of which may be the name of a dimension until its size is known."""
Scalar = int | float
"""A number that stays exact if it is an integer, as an operand for integer tensors must."""
AnyDType = Annotated[DType, EVERY]
"""A dtype that may be narrow, which one declared as `DType` may not. Any other tuple of choices can stand there too."""

REQUIRED: Any = Parameter.empty
_TYPE_NAMES: dict[object, str] = {bool: "bool", int: "int", float: "float", str: "string", Scalar: "number", Dim: "dim"}


@dataclass(frozen=True)
class Attribute:
    """One attribute. `type` is a key of `_READERS`, with `[]` after it for a list."""

    name: str
    type: str
    default: Any
    choices: tuple[str, ...] = ()

    @classmethod
    def declared(cls, name: str, annotation: Any, default: Any) -> "Attribute":
        """The attribute that a keyword-only parameter declares."""
        if get_origin(annotation) in (Union, UnionType) and NoneType in get_args(annotation):
            annotation = Union[tuple(kind for kind in get_args(annotation) if kind is not NoneType)]  # noqa: UP007
        if get_origin(annotation) in (Literal, Annotated):
            listed = get_args(annotation)
            choices = listed[1] if get_origin(annotation) is Annotated else ALL if annotation == DType else listed
            return cls(name, "dtype" if set(choices) <= set(EVERY) else "string", default, choices)
        is_list = get_origin(annotation) is tuple
        item = get_args(annotation)[0] if is_list else annotation
        if item not in _TYPE_NAMES:
            raise TypeError(f"attribute {name!r} must be a bool, int, float, str, Literal, or tuple of one of those")
        return cls(name, _TYPE_NAMES[item] + "[]" * is_list, default)

    @property
    def required(self) -> bool:
        return self.default is REQUIRED

    def read(self, given: Mapping[str, Any], *, names: bool) -> Any:
        """This attribute's value among those `given`, or its default. With `names`, a `dim` may be a name."""
        field = f"attrs.{self.name}"
        if self.name not in given or (given[self.name] is None and self.default is None):
            if self.required:
                raise InvalidRequest(f"this attribute ({self.type}) is required.", field, code="invalid_attribute")
            return self.default
        value = _plain(given[self.name])
        if not self.type.endswith("[]"):
            return self._read_item(value, field, names)
        items = value if isinstance(value, list | tuple | range) else [value]
        if len(items) > MAX_LIST_LENGTH:
            detail = f"the list has {len(items)} entries, but may have at most {MAX_LIST_LENGTH}."
            raise InvalidRequest(detail, field, code="invalid_attribute")
        return tuple(self._read_item(_plain(item), field, names) for item in items)

    def _read_item(self, value: object, field: str, names: bool) -> Any:
        kind = self.type.removesuffix("[]")
        if kind == "dim" and names and isinstance(value, str | Symbol):
            return Symbol(value) if isinstance(value, str) else value
        item = str(value) if kind == "string" and self.choices else _READERS[kind](value, field)
        if not self.choices:
            return item
        for choice in self.choices:
            if choice.lower() == item.lower() and value is not None:
                return choice
        raise _wrong(value, "one of " + ", ".join(map(repr, self.choices)), field, suggest(item, self.choices))


def _plain(value: Any) -> Any:
    """A value of NumPy or PyTorch as Python's numbers."""
    return value.tolist() if hasattr(value, "tolist") and not isinstance(value, type | memoryview) else value


def _wrong(value: object, wanted: str, field: str, hint: str = "") -> InvalidRequest:
    hint = hint.partition("Expected")[0]
    return InvalidRequest(f"expected {wanted}, but got {quote(value)}. {hint}".strip(), field, code="invalid_attribute")


def _read_bool(value: object, field: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise _wrong(value, "true or false", field)
    return bool(value)


def _read_int(value: object, field: str) -> int:
    number = whole_number(value)
    if number is None or not -(2**63) <= number < 2**64:
        raise _wrong(value, "a whole number of at most 64 bits", field)
    return number


def _read_number(value: object, field: str) -> Scalar:
    if isinstance(value, bool | np.bool_):
        raise _wrong(value, "a number", field)
    return read_number(value, field)


def _read_string(value: object, field: str) -> str:
    if not isinstance(value, str):
        raise _wrong(value, "a string", field)
    return value


_READERS: dict[str, Callable[[object, str], Any]] = {
    "bool": _read_bool,
    "int": _read_int,
    "dim": _read_int,
    "number": _read_number,
    "float": lambda value, field: float(round_number(_read_number(value, field), "float64")),
    "string": _read_string,
    "dtype": read_dtype,
}


def exact_key(*values: object) -> Hashable:
    """A key under which only values of equal type and bits meet: 0.0 is not -0.0, and 1 is not true.

    A pickle is such a key, quick to make and never loaded. What cannot be pickled gets a key that equals no other.
    """
    try:
        return pickle.dumps(values)
    except Exception:
        return object()
