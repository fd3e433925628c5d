"""What a caller may fix about test vectors. Each option comes as the text of a query, or already typed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tensorpost_tensors.codecs import json_codec
from tensorpost_tensors.dims import read_shape, sizes
from tensorpost_tensors.dtypes import DType, read_dtype
from tensorpost_tensors.errors import InvalidRequest, MalformedBody, quote
from tensorpost_tensors.names import Names

from ..core.declaration import Operator
from .precision import read_flag, read_whole

DEFAULT_COUNT, MAX_COUNT = 24, 1000
_MOST_LISTED = 64
_KEYS = Names(
    "option", ["seed", "count", "dtype", "shape", "shapes", "attrs", "format", "special", "errors", "vary", "always"]
)


@dataclass(frozen=True)
class Options:
    seed: int
    count: int
    dtype: DType | None
    shapes: Mapping[str, Any]
    attrs: Mapping[str, Any]
    format: str | None
    special: bool
    errors: bool
    vary: frozenset[str] | None
    always: frozenset[str]

    @classmethod
    def read(cls, operator: Operator, given: object) -> "Options":
        keys = {key: value for key, value in _KEYS.rekey(given).items() if value is not None}
        attrs = operator.attribute_names.rekey(decoded(keys.get("attrs"), "attrs"), "attrs")
        if not isinstance(format := keys.get("format"), str | None):
            raise InvalidRequest(f'a format is a name such as "nhwc", but got {quote(format)}.', "format")
        optional = [name for name, port in operator.inputs.items() if port.kind == "optional"]
        noun = f"attribute or optional input of {operator.name}"
        varying = Names(noun, [*operator.attributes, *optional], operator.spellings)
        return cls(
            read_whole(keys.get("seed", 0), "seed", 0, 2**64 - 1),
            read_whole(keys.get("count", DEFAULT_COUNT), "count", 1, MAX_COUNT),
            read_dtype(keys["dtype"], "dtype") if "dtype" in keys else None,
            _read_shapes(operator, keys),
            {name: operator.attributes[name].read(attrs, names=False) for name in attrs},
            format,
            read_flag(decoded(keys.get("special"), "special", lower=True), "special", True),
            read_flag(decoded(keys.get("errors"), "errors", lower=True), "errors", True),
            _read_names(keys["vary"], "vary", varying) if "vary" in keys else None,
            _read_names(keys.get("always", ()), "always", Names("optional input", optional, operator.spellings)),
        )

    def varies(self, name: str) -> bool:
        """Whether an attribute may leave its default, or an optional input appear."""
        return self.vary is None or name in self.vary


def decoded(value: object, field: str, *, lower: bool = False) -> Any:
    """An option that may have come as JSON text, or with `lower` as a flag in any case."""
    if not isinstance(value, str):
        return value
    if lower:
        return {"true": True, "1": True, "false": False, "0": False}.get(value.lower(), value)
    try:
        return json_codec.decode(value.encode(errors="replace"))
    except MalformedBody:
        raise InvalidRequest(f"expected JSON, with names in double quotes, but got {quote(value)}.", field) from None


def read_sizes(value: object, field: str) -> tuple[int, ...]:
    """A shape, as a list or as text such as `4,37`, `4x37` or `[4, 37]`."""
    if isinstance(value, str):
        words = re.split(r"\s*[,x]\s*|\s+", text) if (text := value.strip(" []()").removesuffix(",")) else []
        value = [int(word) if re.fullmatch(r"[0-9]{1,20}", word) else word for word in words]
    return sizes(read_shape(value, field))


def _read_shapes(operator: Operator, keys: Mapping[str, Any]) -> dict[str, Any]:
    given = dict(operator.input_names.rekey(decoded(keys.get("shapes"), "shapes"), "shapes"))
    fields = {name: f"shapes.{name}" for name in given}
    if "shape" in keys:
        if not operator.inputs:
            raise InvalidRequest(f"{operator.name} has no inputs. Fix its attributes instead.", "shape")
        first = next(iter(operator.inputs))
        if first in given:
            raise InvalidRequest(f"shape and shapes both fix {first!r}. Keep one.", "shape", code="repeated_name")
        given[first], fields[first] = keys["shape"], "shape"
    shapes: dict[str, Any] = {}
    for name, value in given.items():
        if operator.inputs[name].kind != "list":
            shapes[name] = read_sizes(value, fields[name])
            continue
        several = isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple | str)
        if several and len(value) > _MOST_LISTED:
            raise InvalidRequest(f"a list may have at most {_MOST_LISTED} tensors here.", fields[name])
        shapes[name] = [read_sizes(shape, fields[name]) for shape in (value if several else [value])]
    return shapes


def _read_names(value: object, field: str, names: Names) -> frozenset[str]:
    listed = value.replace(",", " ").split() if isinstance(value, str) else value
    if not isinstance(listed, list | tuple | set | frozenset):
        raise InvalidRequest(f"expected a list of names, but got {quote(value)}.", field)
    return frozenset(names.match(name, field) for name in listed)
