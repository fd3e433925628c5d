"""What each element of an output is allowed to be: its operator's accuracy rule, applied to one call's data."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import FLOATS, HALVES, LIMITS, NAMES, Array, DType, convert, is_float, working

from ..core.accuracy import Accuracy, Between, Bound, Chip, Exact, NearTie
from ..core.binding import Call, each
from ..core.blocks import blockwise
from ..core.declaration import Rule
from ..core.disturbance import Steps, fitted
from ..core.fast_functions import fast_loss
from ..core.floats import Kind, roundoff, smallest_normal, ulp
from ..core.reference import evaluate, widened
from ..core.registry import BUILT_IN
from ..operators.types import wide
from .precision import Precision
from .spread import Spread

EVALUATIONS = 12
"""How many times a sum of products is evaluated, at most, for its truth and the figures of its terms."""
Tensors = Mapping[str, Any]
"""Arrays by name, with a list of them for a list."""


class Allowance(NamedTuple):
    """An element passes within `bound` of `wanted`, or as `also` says. Floats are held as float64.

    `error` is the part of the bound that comes before the last rounding, around the `truth`. `spread` sets limits for
    many elements together.
    """

    wanted: Array
    bound: Array
    error: Array
    truth: Array | None = None
    also: Between | None = None
    term: Array | None = None
    signed_zeros: bool = False
    spread: Spread | None = None

    @classmethod
    def within(cls, wanted: Array, bound: Any = 0.0, **others: Any) -> "Allowance":
        bound = np.broadcast_to(bound, wanted.shape)
        return cls(wanted, bound, bound, **others)


def each_input(change: Callable[[Array], Array], inputs: Tensors) -> dict[str, Any]:
    return {
        name: list(map(change, value)) if isinstance(value, list) else change(value) for name, value in inputs.items()
    }


def flushed(array: Array) -> Array:
    """The array with zeros of the same sign for its subnormal numbers."""
    if (dtype := NAMES[array.dtype]) not in FLOATS:
        return array
    values = wide(array)
    return convert(np.where(np.abs(values) < smallest_normal(dtype), values * 0, values), dtype)


def in_floats(call: Call, inputs: Tensors, dtype: DType) -> Tensors:
    """The inputs as the reference takes them, but with the usual floats as `dtype`."""
    return each_input(
        lambda array: convert(array, dtype) if NAMES[array.dtype] in FLOATS else array, widened(call, inputs)
    )


def is_simulated(call: Call) -> bool:
    """Whether the call has no bound of its own, so that only disturbed runs can give one."""
    has_floats = any(spec.dtype in FLOATS and spec.size for spec in call.results)
    return has_floats and isinstance(call.operator.accuracy_rule, Steps | None)


def accuracies(call: Call, inputs: Tensors, chips: Mapping[str, Chip], candidate: Tensors) -> dict[str, Accuracy]:
    """What the rule says of each output, on the chip that computes it."""
    rule: Any = call.operator.accuracy_rule
    has_floats = any(is_float(spec.dtype) for spec in call.tensors)
    if isinstance(rule, Steps | None) or not has_floats or not any(spec.size for spec in call.results):
        rule = Exact()
    by_chip = dict.fromkeys(chips.values(), rule)
    if isinstance(rule, Rule):
        arguments = call.arguments(each_input(wide, inputs))
        if "candidate" in rule.names:
            arguments["candidate"] = each_input(wide, candidate)
        by_chip = {chip: rule(arguments | {"chip": chip}) for chip in by_chip}
    found: dict[str, Accuracy] = {}
    for name, specs in call.outputs.items():
        declared, dtype = by_chip[chips[name]], each(specs)[0].dtype
        accuracy = declared[name] if isinstance(declared, Mapping) else declared
        accuracy = accuracy() if callable(accuracy) else accuracy
        if isinstance(accuracy, NearTie):
            accuracy = _around_tie(accuracy, dtype)
        if call.operator is BUILT_IN["cast"] and dtype == "float4_e2m1fn":  # which has no NaN, so chips differ
            accuracy = Between(np.asarray(np.nan), np.asarray(np.nan), np.isnan(wide(inputs["x"])))
        accuracy = accuracy if isinstance(accuracy, Exact | Bound | Between) else Bound(accuracy)
        found[name] = Exact() if isinstance(accuracy, Bound) and not is_float(dtype) else accuracy
    return found


def _around_tie(tie: NearTie, dtype: DType) -> Between:
    ends = (np.asarray(tie.value + side * tie.distance) for side in (-1, 1))
    low, high = (convert(end if is_float(dtype) else np.asarray(np.rint(end)), dtype) for end in ends)
    return Between(low, high, ~np.isfinite(tie.distance))


def with_fast_functions(accuracy: Accuracy, call: Call, inputs: Tensors, truth: Array, chip: Chip) -> Accuracy:
    """The accuracy of a result for which the chip may have a fast instruction."""
    name = call.operator.name
    if not chip.approximate or BUILT_IN.get(name) is not call.operator or truth.dtype.kind != "f":
        return accuracy
    arguments = [wide(each(inputs[port])[0]) for port in call.operator.inputs if port in inputs]
    if (loss := fast_loss(name, arguments, truth, call.attrs)) is None:
        return accuracy
    bound = accuracy if isinstance(accuracy, Bound) else Bound()
    return bound._replace(error=fitted(bound.error, truth) + loss)


def derived_allowances(
    call: Call,
    inputs: Tensors,
    precision: Precision,
    dtypes: Mapping[str, DType],
    candidate: Tensors,
    evaluations: dict[DType | None, dict[str, Any]],
) -> dict[str, list[Allowance]]:
    """An allowance for each tensor of each wanted output, which is stored as `dtypes` says.

    `evaluations` keeps the reference's results on these inputs, by the type in which it computed, for other precisions.
    """
    chips = {name: precision.chip(call, name) for name in call.outputs}
    found = accuracies(call, inputs, chips, candidate)

    def results(name: str, floats: DType | None) -> list[Array]:
        if floats not in evaluations:
            evaluations[floats] = evaluate(call, in_floats(call, inputs, floats) if floats else widened(call, inputs))
        return [np.asarray(result) for result in each(evaluations[floats][name])]

    def allowances(name: str) -> list[Allowance]:
        accuracy, chip, dtype = found[name], chips[name], dtypes[name]
        kind = precision.values.get(name, chip.intermediates)
        if isinstance(accuracy, Bound) or (chip.approximate and dtype in FLOATS):
            truths = [wide(result) for result in results(name, "float64")]
            accuracy = with_fast_functions(accuracy, call, inputs, truths[0], chip)
            if isinstance(accuracy, Bound):
                return [bounded(accuracy, truth, dtype, chip, kind) for truth in truths]
        is_wider = dtype != each(call.outputs[name])[0].dtype
        stored = [wide(convert(result, dtype)) for result in results(name, working(dtype) if is_wider else None)]
        return [_exact(accuracy, wanted, dtype, chip, kind) for wanted in stored]

    return {name: allowances(name) for name in call.outputs}


def is_coarser(kind: Kind | None, dtype: DType) -> bool:
    return kind is not None and (roundoff(kind) > roundoff(dtype) or smallest_normal(kind) > smallest_normal(dtype))


def _exact(accuracy: Accuracy, wanted: Array, dtype: DType, chip: Chip, kind: Kind | None) -> Allowance:
    if isinstance(accuracy, Between):
        low, high = (np.broadcast_to(fitted(wide(np.asarray(end)), wanted), wanted.shape) for end in accuracy[:2])
        free = None if accuracy.free is None else np.broadcast_to(fitted(accuracy.free, wanted), wanted.shape)
        return Allowance.within(wanted, also=Between(low, high, free))
    if not is_float(dtype):
        return Allowance.within(wanted)
    extra = chip.extra_ulp * ulp(wanted, dtype) if chip.extra_ulp else 0.0
    if is_coarser(kind, dtype):
        extra = extra + np.nan_to_num(chip.rounding(kind, wanted), posinf=0)
    any_zero = isinstance(accuracy, Exact) and accuracy.any_zero
    return Allowance.within(wanted, extra, signed_zeros=not (any_zero or np.any(extra)))


def bounded(bound: Bound, truth: Array, dtype: DType, chip: Chip, kind: Kind | None = None) -> Allowance:
    """The allowance of a result that keeps to `bound`, may be rounded to `kind`, and is then rounded to `dtype`."""
    largest, epsilon = LIMITS[dtype][1], 2 * roundoff(dtype)

    def formula(truth: Array, error: Array) -> Sequence[Array]:
        size = np.abs(truth)
        error = np.fmax(error, np.float64(0))  # which makes NaN 0
        if bound.relative:
            error = error + np.fmax(bound.relative * size, 0)
        if chip.extra_ulp:
            error = error + chip.extra_ulp * ulp(truth, dtype)
        # A function may store a step or two on its way.
        if stores := is_coarser(kind, dtype) + bound.few_ulp * chip.is_narrow(kind):
            error = error + stores * chip.rounding(kind, size)
        wanted, ordinary = truth, np.all(size <= largest)
        if bound.few_ulp:
            wanted = wide(convert(np.asarray(truth), dtype))
            few = (1 if dtype in HALVES else 4) * np.abs(wanted) + smallest_normal(dtype)
            total = error = error + epsilon * few
        else:
            total = error + ulp(size + error, dtype) / 2
        if ordinary:
            return wanted, total, error
        wanted = np.where(size > largest, wide(convert(np.asarray(truth), dtype)), wanted)
        return wanted, np.where(np.isfinite(wanted), total, 0), np.where(np.isfinite(error), error, 0)

    wanted, total, error = (
        np.broadcast_to(part, truth.shape) for part in blockwise(formula, truth, fitted(bound.error, truth))
    )
    term = None if bound.term is None else np.broadcast_to(fitted(bound.term, truth), truth.shape)
    return Allowance(wanted, total, error, truth, term=term)
