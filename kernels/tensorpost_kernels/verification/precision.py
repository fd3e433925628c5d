"""A request's `precision`: what its author declares about the kernel's arithmetic."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorpost_tensors.dims import whole_number
from tensorpost_tensors.dtypes import FLOATS, HALVES, NARROW_FLOATS, find_dtype
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.literals import read_number, round_number
from tensorpost_tensors.names import Names, as_map, fold, subfield, suggest

from ..core.accuracy import Chip, Parts, TensorCore
from ..core.binding import Call, each
from ..core.floats import ARITHMETIC_TYPES, FloatType, Kind, narrowest

_OF_FUSED_KERNELS = ("intermediates", "values", "partials", "functions", "chip")
_KEYS = Names("precision key", ["multiply", "accumulate", "flush_subnormals", "extra_ulp", *_OF_FUSED_KERNELS])
_PARTS_KEYS = Names("key of partials", ["dtype", "count"])
_FUNCTIONS = Names("kind of functions", ["accurate", "approximate"])
_CHIPS = Names("chip", ["hopper", "hopper-fast"], {"hopper_fast": "hopper-fast"})
_KINDS = (*ARITHMETIC_TYPES, *(dtype for dtype in NARROW_FLOATS if dtype != "float8_e8m0fnu"))


def read_flag(value: object, field: str, default: bool = False) -> bool:
    if value is not None and not isinstance(value, bool | np.bool_):
        raise InvalidRequest(f"expected true or false, but got {quote(value)}.", field)
    return default if value is None else bool(value)


def read_amount(value: object, field: str) -> float:
    """A tolerance, which is 0 if it is absent."""
    amount = 0.0 if value is None else float(round_number(read_number(value, field), "float64"))
    if isinstance(value, bool) or not 0 <= amount < math.inf:
        raise InvalidRequest(f"expected a finite number from 0 up, but got {quote(value)}.", field)
    return amount


def read_whole(value: object, field: str, least: int, most: int) -> int:
    is_digits = isinstance(value, str) and value.isascii() and value.isdecimal() and len(value) <= 20
    number = int(str(value)) if is_digits else whole_number(value)
    if number is None or not least <= number <= most:
        raise InvalidRequest(f"expected a whole number from {least} to {most}, but got {quote(value)}.", field)
    return number


def _read_kind(value: object, field: str) -> str:
    name = find_dtype(value) or (fold(value) if isinstance(value, str) else None)
    if name not in _KINDS:
        raise InvalidRequest(f"expected one of {', '.join(_KINDS)}, but got {quote(value)}.", field)
    return name


def _read_accumulator(value: object, field: str) -> Kind:
    return _read_kind(value, field) if whole_number(value) is None else read_whole(value, field, 2, 52)


def _read_parts(value: object, field: str) -> Parts:
    keys = _PARTS_KEYS.rekey(value, field)
    kind = _read_kind(keys.get("dtype"), f"{field}.dtype")
    return Parts(kind, read_whole(keys.get("count"), f"{field}.count", 1, 2**31))


@dataclass(frozen=True)
class Precision:
    """`declared` has the keys as they came. None stands for the working type."""

    declared: Mapping[str, Any] = field(default_factory=dict)
    multiply: Kind | None = None
    accumulate: Kind | None = None
    flush_subnormals: bool = False
    extra_ulp: float = 0.0
    intermediates: Kind | None = None
    values: Mapping[str, Kind] = field(default_factory=dict)
    partials: Mapping[str, Parts] = field(default_factory=dict)
    approximate: bool = False
    tensor_cores: str | None = None
    hasty: bool = False

    @classmethod
    def read(cls, given: object, names: Collection[str]) -> "Precision":
        """`names` are those that `values` and `partials` may describe."""
        keys = {key: value for key, value in _KEYS.rekey(given, "precision").items() if value is not None}

        def one(key: str, read: Any) -> Any:
            return read(keys[key], f"precision.{key}") if key in keys else None

        def by_name(key: str, read: Any) -> dict[str, Any]:
            entries, field = as_map(keys.get(key), f"precision.{key}"), f"precision.{key}"
            for name in entries:
                if name not in names:
                    detail = f"no value that is computed has the name {quote(name)}. {suggest(name, [*names][:200])}"
                    raise InvalidRequest(detail.strip(), subfield(field, name), code="unknown_name")
            return {name: read(value, subfield(field, name)) for name, value in entries.items()}

        return cls(
            keys,
            one("multiply", _read_kind),
            one("accumulate", _read_accumulator),
            bool(one("flush_subnormals", read_flag)),
            one("extra_ulp", read_amount) or 0.0,
            one("intermediates", _read_kind),
            by_name("values", _read_kind),
            by_name("partials", _read_parts),
            one("functions", _FUNCTIONS.match) == "approximate",
            one("chip", _CHIPS.match),
        )

    @property
    def takes_wider(self) -> bool:
        """Whether a candidate may be a wider float than its output."""
        return not self.declared.keys().isdisjoint(_OF_FUSED_KERNELS)

    @property
    def kinds(self) -> list[Kind]:
        """Every type that it names."""
        named = [self.multiply, self.accumulate, self.intermediates, *self.values.values()]
        return [*filter(None, named), *(parts.kind for parts in self.partials.values())]

    def strict(self) -> "Precision":
        """The same chip, with nothing narrower than float32."""
        return Precision(flush_subnormals=self.flush_subnormals, intermediates="float32")

    def chip(self, call: Call, name: str | None = None) -> Chip:
        """The chip that computes a call, for its result with this name."""
        results = {spec.dtype for spec in call.results} & {*FLOATS}
        floats = results or {spec.dtype for spec in call.tensors} & {*FLOATS}
        working: FloatType = "float64" if floats == {"float64"} else "float32"
        return Chip(
            working,
            self.multiply or working,
            self.accumulate or working,
            self.flush_subnormals,
            self.extra_ulp,
            narrowest(working, *floats),
            self.intermediates,
            self.partials.get(name or ""),
            self.approximate,
            # Those for float64 round as usual.
            self._tensor_core(call) if self.tensor_cores and working != "float64" else None,
            self.hasty,
        )

    def _tensor_core(self, call: Call) -> TensorCore:
        """Hopper's, for the call's factors, which are its first two inputs."""
        factors = [self.multiply or each(specs)[0].dtype for specs in list(call.inputs.values())[:2]]
        if all(kind in NARROW_FLOATS for kind in factors):
            return TensorCore(32, 13, 14, 128 if self.tensor_cores == "hopper" else math.inf)
        return TensorCore(16 if any(kind in HALVES for kind in factors) else 8, 25, 24)
