"""One node of a program under judgement: its true results, and those of a run that is disturbed as a kernel may be."""

from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tensorpost_tensors.dims import Spec
from tensorpost_tensors.dtypes import FLOATS, Array, convert

from ..core.accuracy import Accuracy, Between, Bound, Exact
from ..core.binding import Call, each
from ..core.declaration import OneOf, Rule
from ..core.disturbance import AMPLIFIED, Arithmetic, Noise, Run, Steps, fitted
from ..core.floats import Kind, finite, narrowest
from ..core.reference import evaluate
from ..core.registry import BUILT_IN
from ..core.wiring import Link, gather, scatter
from ..operators.types import wide
from .allowances import Tensors, accuracies, in_floats, is_simulated, with_fast_functions
from .precision import Precision
from .tracing import plain, traced

_CASTS = ("cast", "transfer_dtype")
# The functions with float results that jump, and the input that says where.
_JUMPS = dict.fromkeys(["floor", "ceil", "trunc", "round", "sign", "mod", "pool2d_grad"], "x") | {"relu_grad": "out"}
_NEVER_ROUND = ("neg", "abs", "floor", "ceil", "trunc", "round", "sign", "pad2d", "pad3d")
_ULPS_NEAR_A_TIE = 2  # a fused quantiser multiplies by a reciprocal


def _built_in_name(call: Call) -> str | None:
    return call.operator.name if BUILT_IN.get(call.operator.name) is call.operator else None


def only_moves(call: Call) -> bool:
    """Whether each result is one of the inputs' values, but for its sign. What takes bools does no arithmetic."""
    rule, name = call.operator.accuracy_rule, _built_in_name(call)
    variables = [port.dtype for port in call.operator.inputs.values() if isinstance(port.dtype, OneOf)]
    takes_bools = any("bool" in variable.dtypes for variable in variables)
    is_float = all(spec.dtype in FLOATS for spec in call.results)
    is_exact = isinstance(rule, Exact) and name not in _CASTS
    return is_float and is_exact and (rule == Exact(any_zero=True) or takes_bools or name in _NEVER_ROUND)


class DisturbedNode:
    """Making one puts its true results in `truths`, floats as float64. `disturbed` has the values that runs change."""

    def __init__(self, link: Link, precision: Precision, truths: dict[str, Array], disturbed: Collection[str]) -> None:
        self.link, self._truths, self._precision = link, truths, precision
        self.call = call = link.call
        self._name = _built_in_name(call)
        self.specs: dict[str, Spec] = scatter(link.writes, call.outputs)
        self.reads = [name for names in link.reads.values() for name in each(names)]
        self._ports = {name: port for port, names in link.writes.items() for name in each(names)}
        self._follows = any(name in disturbed for name in self.reads)
        # A code, an index or a flag changes by whole steps, as does a function at a jump.
        deciding = each(link.reads.get(_JUMPS.get(self._name or "", ""), []))
        self._stepping = [
            name for name in self.reads if name in disturbed and (name in deciding or truths[name].dtype != np.float64)
        ]
        self._floats = [name for name, spec in self.specs.items() if spec.dtype in FLOATS]
        self._chips = {port: precision.chip(call, each(names)[0]) for port, names in link.writes.items()}
        self._step_noises: list[Noise] = []
        self._noises: dict[str, Noise] = {}
        self._ties: dict[str, Between] = {}
        self.hides_jumps = False
        """Whether its NumPy function was seen to compare or round floats."""
        inputs = gather(link.reads, truths)
        truths |= self._float_results(inputs) | self._other_results(inputs)
        self._is_simulated = is_simulated(call)
        if self._is_simulated and call.operator.accuracy_rule is None:
            self._measure_own_loss(inputs)
        elif not self._is_simulated and not only_moves(call):
            self._measure(inputs)
        self.disturbs = self._follows or self._is_simulated or bool(self._noises or self._ties)

    def kind_of(self, name: str) -> Kind | None:
        """The type to which one of its results may be rounded, if that can change it."""
        if name in self._precision.values or name not in self._floats or only_moves(self.call):
            return self._precision.values.get(name)
        dtype, chip = self.specs[name].dtype, self._chips[self._ports[name]]
        kind = narrowest(chip.intermediates or dtype, dtype if self._name in _CASTS else None)
        return kind if chip.is_narrow(kind) and self.disturbs else None

    def run(self, values: Mapping[str, Array], run: Run) -> dict[str, Array]:
        """Its results from one run's `values`, before they are stored."""
        inputs = gather(self.link.reads, values)
        if self._is_simulated:
            results = self._simulate(inputs, run)
        elif self._follows:
            results = self._float_results(inputs) | self._other_results(inputs)
        else:
            results = {name: self._truths[name] for name in self.specs}
            for name, (low, high, _) in self._ties.items():
                results[name] = np.where(run.rng.random(low.shape) < 0.5, low, high)
        if self._stepping:
            # Larger errors make steps more frequent but no higher, so their height is amplified here.
            unchanged = ChainMap({name: self._truths[name] for name in self._stepping}, values)  # type: ignore[arg-type]
            stepped = self._float_results(inputs) if self._is_simulated else results
            for name, level in self._float_results(gather(self.link.reads, unchanged)).items():
                results[name] = np.asarray(results[name] + (AMPLIFIED - 1) * finite(stepped[name] - level))
        return results | {name: run.noisy(results[name], noise) for name, noise in self._noises.items()}

    def furthest(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """Its results that are no floats, when this run's errors are larger still, so that no near tie is missed."""

        def further(value: Array, truth: Array) -> Array:
            return np.asarray(value + finite(value - truth)) if value.dtype == np.float64 else value

        taken = {name: further(values[name], self._truths[name]) for name in self.reads}
        return self._other_results(gather(self.link.reads, taken)) if self._follows else {}

    def _float_results(self, inputs: Tensors) -> dict[str, Array]:
        """They are computed in float64, and never rounded."""
        if not self._floats:
            return {}
        if self._name in _CASTS:
            return {self._floats[0]: wide(inputs["x"]).astype(np.float64, copy=False)}
        results = self._named(evaluate(self.call, in_floats(self.call, inputs, "float64")))
        return {name: results[name] for name in self._floats}

    def _other_results(self, inputs: Tensors) -> dict[str, Array]:
        """Codes, indices and flags, which are the reference's own."""
        if len(self._floats) == len(self.specs):
            return {}
        results = self._in_working_type(inputs)
        return {name: result for name, result in results.items() if name not in self._floats}

    def _in_working_type(self, inputs: Tensors) -> dict[str, Array]:
        is_double = any(chip.working == "float64" for chip in self._chips.values())
        return self._named(evaluate(self.call, in_floats(self.call, inputs, "float64" if is_double else "float32")))

    def _named(self, results: Mapping[str, Any]) -> dict[str, Array]:
        named = scatter(self.link.writes, {port: results[port] for port in self.link.writes})
        return {
            name: convert(np.asarray(result), "float64" if name in self._floats else self.specs[name].dtype)
            for name, result in named.items()
        }

    def _measure(self, inputs: Tensors) -> None:
        """Each result's noise follows from its bound, which the rule gives once, on the true values."""
        chips = {
            port: chip
            if each(self.link.writes[port])[0] in self._floats
            else replace(chip, extra_ulp=max(chip.extra_ulp, _ULPS_NEAR_A_TIE))
            for port, chip in self._chips.items()
        }
        found: Mapping[str, Accuracy] = accuracies(self.call, inputs, chips, {})
        for name, port in self._ports.items():
            truth, chip, accuracy = self._truths[name], chips[port], found[port]
            if name in self._floats:
                accuracy = with_fast_functions(accuracy, self.call, inputs, truth, chip)
                if isinstance(accuracy, Bound):
                    self._noises[name] = Noise.within(accuracy, truth, chip)
                elif self._follows or not _holds(narrowest(chip.intermediates, self.specs[name].dtype), truth):
                    self._noises[name] = Noise.within(Bound(), truth, chip)
            elif isinstance(accuracy, Between) and not self._follows:
                low, high = (np.broadcast_to(fitted(end, truth), truth.shape) for end in accuracy[:2])
                sure = np.zeros((), bool) if accuracy.free is None else fitted(accuracy.free, truth)
                low, high = (
                    np.where(sure, truth, convert(np.asarray(end), self.specs[name].dtype)) for end in (low, high)
                )
                if (wide(low) < wide(high)).any():
                    self._ties[name] = Between(low, high)

    def _measure_own_loss(self, inputs: Tensors) -> None:
        """What the reference loses in the working type counts too, since tracing may miss some of its steps."""
        chip, own = next(iter(self._chips.values())), self._in_working_type(inputs)
        for name in self._floats:
            truth = self._truths[name]
            self._noises[name] = Noise.within(Bound(4 * np.abs(finite(own[name] - truth))), truth, chip)

    def _simulate(self, inputs: Tensors, run: Run) -> dict[str, Array]:
        call, precision = self.call, self._precision
        chip, steps = replace(next(iter(self._chips.values())), parts=None), call.operator.accuracy_rule
        partials = {port: each_chip.parts for port, each_chip in self._chips.items() if each_chip.parts}
        if isinstance(steps, Steps):
            values = {name: precision.values[name] for name in steps.names if name in precision.values}
            arithmetic = Arithmetic(run, chip, values, partials, self._step_noises)
            arguments = call.arguments(in_floats(call, inputs, "float64"))
            return self._named(Rule(steps.take)(arguments | {"arithmetic": arithmetic}))
        # As in a program, each step may be rounded to the dtype unless the author says otherwise.
        chip = replace(chip, intermediates=chip.intermediates or chip.data, parts=next(iter(partials.values()), None))
        arithmetic = Arithmetic(run, chip, {}, {}, self._step_noises)
        taken = traced(dict(in_floats(call, inputs, "float64")), arithmetic)
        results = self._named(plain(evaluate(call, taken)))
        self.hides_jumps |= arithmetic.jumped
        return results


def _holds(kind: Any, values: Array) -> bool:
    """Whether each value is one of this type already."""
    return kind in FLOATS and np.array_equal(wide(convert(values, kind)), values, equal_nan=True)
