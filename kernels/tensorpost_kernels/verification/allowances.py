"""What each element of an output is allowed to be: its operator's accuracy rule, applied to one call's data."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args

import numpy as np

from tensorpost_tensors.dims import Spec
from tensorpost_tensors.dtypes import FLOATS, HALVES, NAMES, Array, DType, convert, find_dtype
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.literals import read_number, round_number
from tensorpost_tensors.names import Names, fold

from ..core.accuracy import Bound, Chip, Exact, FloatType, NearTie, roundoff, smallest_normal, ulp
from ..core.binding import Call, each
from ..core.declaration import Rule
from ..core.reference import evaluate, run_reference, widened
from ..operators.types import wide

_PRECISION = Names("precision key", ["multiply", "accumulate", "flush_subnormals", "extra_ulp"])


class Allowance(NamedTuple):
    """An element passes within `bound` of `wanted`, or anywhere in the range `also`. Floats are held as float64."""

    wanted: Array
    bound: Array
    also: tuple[Array, Array] | None = None
    term: Array | None = None
    signed_zeros: bool = False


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


def read_chip(precision: object, call: Call) -> Chip:
    """The chip that a request's `precision` describes. By default it computes in the call's working type."""
    keys = {key: value for key, value in _PRECISION.rekey(precision, "precision").items() if value is not None}
    results = {spec.dtype for spec in call.results} & {*FLOATS}
    floats = results or {spec.dtype for spec in call.tensors} & {*FLOATS}
    working: FloatType = "float64" if floats == {"float64"} else "float32"
    return Chip(
        working,
        _read_float_type(keys.get("multiply", working), "precision.multiply"),
        _read_float_type(keys.get("accumulate", working), "precision.accumulate"),
        read_flag(keys.get("flush_subnormals"), "precision.flush_subnormals"),
        read_amount(keys.get("extra_ulp"), "precision.extra_ulp"),
    )


def _read_float_type(value: object, field: str) -> Any:
    name = find_dtype(value) or (fold(value) if isinstance(value, str) else None)
    if name not in get_args(FloatType):
        raise InvalidRequest(f"expected one of {', '.join(get_args(FloatType))}, but got {quote(value)}.", field)
    return name


def each_input(change: Callable[[Array], Array], inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: list(map(change, value)) if isinstance(value, list) else change(value) for name, value in inputs.items()
    }


def flushed(array: Array) -> Array:
    """The array with zeros of the same sign for its subnormal numbers."""
    if (dtype := NAMES[array.dtype]) not in FLOATS:
        return array
    values = wide(array)
    return convert(np.where(np.abs(values) < smallest_normal(dtype), values * 0, values), dtype)


def fixed_allowances(
    call: Call, inputs: Mapping[str, Any], chip: Chip, rtol: float, atol: float
) -> dict[str, list[Allowance]]:
    """The caller's own tolerances, around the reference's result. The rule still says how large a term is."""
    derived = derived_allowances(call, inputs, chip)
    return {
        name: [
            Allowance(wanted, np.nan_to_num(atol + rtol * np.abs(wanted.astype(np.float64))), term=own.term)
            for wanted, own in zip(map(wide, each(value)), derived[name], strict=True)
        ]
        for name, value in run_reference(call, inputs).items()
    }


def derived_allowances(call: Call, inputs: Mapping[str, Any], chip: Chip) -> dict[str, list[Allowance]]:
    """An allowance for each tensor of each wanted output."""
    accuracies = _accuracies(call, inputs, chip)
    bounded = [name for name, accuracy in accuracies.items() if isinstance(accuracy, Bound)]
    results = evaluate(call, each_input(wide, inputs)) if bounded else {}
    if len(bounded) < len(accuracies):
        results |= {name: value for name, value in run_reference(call, inputs).items() if name not in bounded}
    return {
        name: [
            _allowance(accuracies[name], wide(np.asarray(result)), spec.dtype, chip)
            for result, spec in zip(each(results[name]), each(specs), strict=True)
        ]
        for name, specs in call.outputs.items()
    }


def _accuracies(call: Call, inputs: Mapping[str, Any], chip: Chip) -> dict[str, Any]:
    declared: Any = call.operator.accuracy_rule
    if not any(spec.dtype in FLOATS for spec in call.tensors) or not any(spec.size for spec in call.results):
        declared = Exact()
    elif declared is None:
        declared = _guessed(call, inputs)
    elif isinstance(declared, Rule):
        declared = declared(call.arguments(each_input(wide, inputs)) | {"chip": chip})
    accuracies = {}
    for name, specs in call.outputs.items():
        accuracy = declared[name] if isinstance(declared, Mapping) else declared
        accuracy = accuracy() if callable(accuracy) else accuracy
        accuracy = accuracy if isinstance(accuracy, Exact | Bound | NearTie) else Bound(accuracy)
        accuracies[name] = Exact() if isinstance(accuracy, Bound) and each(specs)[0].dtype not in FLOATS else accuracy
    return accuracies


def _guessed(call: Call, inputs: Mapping[str, Any]) -> dict[str, Bound]:
    """For an operator with no rule: a few ULP, and twice what its own reference loses in the working type."""
    narrow, truths = evaluate(call, widened(call, inputs)), evaluate(call, each_input(wide, inputs))
    return {
        name: Bound(
            2 * np.abs(wide(np.asarray(narrow[name])) - truths[name])
            if isinstance(spec, Spec) and spec.dtype in FLOATS
            else 0,
            few_ulp=True,
        )
        for name, spec in call.outputs.items()
    }


def _allowance(accuracy: Any, wanted: Array, dtype: DType, chip: Chip) -> Allowance:
    nothing = np.broadcast_to(0.0, wanted.shape)
    if isinstance(accuracy, NearTie):
        low, high = (convert(np.asarray(np.rint(accuracy.value + side * accuracy.distance)), dtype) for side in (-1, 1))
        return Allowance(wanted, nothing, (low, high))
    if dtype not in FLOATS:
        return Allowance(wanted, nothing)
    extra = chip.extra_ulp * ulp(wanted, dtype) if chip.extra_ulp else nothing
    if isinstance(accuracy, Exact):
        return Allowance(wanted, extra, signed_zeros=not (accuracy.any_zero or chip.extra_ulp))

    def spread(values: Any) -> Array:
        values = np.where(np.isnan(values), 0, values)
        return values.reshape(wanted.shape) if values.size == wanted.size else np.broadcast_to(values, wanted.shape)

    error = spread(accuracy.error) + spread(accuracy.relative * np.abs(wanted)) + extra
    # Rounding is monotonic, so these two also say where a result may have overflowed.
    low, high = (wide(convert(np.asarray(wanted + side * error), dtype)) for side in (-1, 1))
    rounded = wide(convert(wanted, dtype))
    if accuracy.few_ulp:
        epsilon = 2 * roundoff(dtype)
        bound = error + (1 if dtype in HALVES else 4) * epsilon * np.abs(rounded) + epsilon * smallest_normal(dtype)
        wanted = rounded
    else:
        bound = error + ulp(np.abs(wanted) + error, dtype) / 2
        wanted = np.where(np.isinf(rounded), rounded, wanted)
    term = None if accuracy.term is None else spread(accuracy.term)
    return Allowance(wanted, np.where(np.isfinite(wanted), bound, 0), (low, high), term)
