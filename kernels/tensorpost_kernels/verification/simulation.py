"""Bounding a program's values: one run in float64 gives the truth, and the spread of disturbed runs the bounds."""

import contextlib
from collections import ChainMap
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import FLOATS, LIMITS, NAMES, Array, DType, convert
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.values import spec_of

from ..core.accuracy import Between, Bound, Chip
from ..core.disturbance import AMPLIFIED, Run, Steps
from ..core.floats import Kind, finite
from ..core.wiring import Link
from ..operators.types import wide
from ..runtime.jobs import Cost, checkpoint
from .allowances import EVALUATIONS, Allowance, bounded, flushed, is_coarser, is_simulated
from .disturbed_nodes import DisturbedNode, only_moves
from .precision import Precision
from .spread import Strays

_BYTES_KEPT, _BYTES_IN_A_RULE, _BYTES_JUDGED = 12, 56, 112  # for each element
_WORK_TO_DISTURB = 24
_WORK_FOR_A_NODE = 200_000  # the interpreter's, in one run


class Chance(NamedTuple):
    """How many runs are disturbed, and the seed that makes a verdict repeat."""

    runs: int = 32
    seed: int = 0


def simulation_cost(links: Sequence[Link], judged_elements: int, runs: int) -> Cost:
    kept = passing = work = 0
    for call in (link.call for link in links):
        steps = call.operator.accuracy_rule
        elements = sum(size(spec.size) for spec in call.tensors)
        if isinstance(steps, Steps):
            elements += steps.inner(call.inputs)
        elif is_simulated(call):  # its steps are unknown, and each keeps its noise
            elements *= 8
        kept, passing = kept + elements, max(passing, elements)
        work += (EVALUATIONS + runs) * (size(call.work) + _WORK_TO_DISTURB * elements + _WORK_FOR_A_NODE)
    scratch = _BYTES_KEPT * kept + _BYTES_IN_A_RULE * passing + (_BYTES_JUDGED + 2 * runs) * judged_elements
    return Cost(0, scratch, work + _WORK_TO_DISTURB * runs * judged_elements)


class Simulation:
    """The nodes of a program on one set of inputs. Making one computes the `truths`, which hold floats as float64."""

    def __init__(self, links: Sequence[Link], given: Mapping[str, Array], precision: Precision) -> None:
        self.precision = precision
        self.truths = {name: wide(array) if NAMES[array.dtype] in FLOATS else array for name, array in given.items()}
        self.specs = {name: spec_of(array) for name, array in given.items()}
        self.warnings: list[str] = []
        self._kinds: dict[str, Kind] = {
            name: kind for name, kind in precision.values.items() if name in given and self._is_float(name)
        }
        self._flushed = {
            name: change
            for name, array in (given.items() if precision.flush_subnormals else ())
            if self._is_float(name) and (change := finite(wide(flushed(array)) - self.truths[name])).any()
        }
        self._given, self._nodes = list(given), []
        disturbed = {*self._kinds, *self._flushed}
        for link in links:
            checkpoint()
            self._nodes.append(node := DisturbedNode(link, precision, self.truths, disturbed))
            kinds = {name: kind for name in node.specs if (kind := node.kind_of(name)) and self._is_float(name)}
            self._kinds |= kinds
            self.specs |= node.specs
            disturbed.update(node.specs if node.disturbs else kinds)
        self._warn_of_overflow()

    def _is_float(self, name: str) -> bool:
        return self.truths[name].dtype == np.float64

    def _warn_of_overflow(self) -> None:
        read = {name for node in self._nodes for name in node.reads}
        for name, spec in (item for node in self._nodes for item in node.specs.items()):
            kind = self._kinds.get(name, "float64" if spec.dtype == "float64" else "float32")
            if name in read and self._is_float(name) and kind in LIMITS:
                values = finite(self.truths[name])
                if (largest := max(values.max(initial=0), -values.min(initial=0))) > LIMITS[kind][1]:
                    self.warnings.append(
                        f"the value {quote(name)} reaches {largest:.3g}, which {kind} cannot hold. "
                        "The bounds take it that the kernel does not overflow there."
                    )

    def allowances(self, dtypes: Mapping[str, DType], results: Collection[str], chance: Chance) -> dict[str, Allowance]:
        """The allowance of each of these values, stored in this dtype. `results` are those that are not inner ones."""
        strays = {name: Strays(self.truths[name]) for name in dtypes if self._is_float(name)}
        ranges = {name: [wide(self.truths[name])] * 2 for name in dtypes if name not in strays}
        declared = {name for name in self._kinds if self.precision.intermediates or name in self.precision.values}
        # A result's last rounding is paid for by half an ULP, which is much less than the spread of a rounding.
        seen_rounded = {
            name
            for name in strays
            if is_coarser(self._kinds.get(name), dtypes[name]) and (name in declared or name not in results)
        }
        rounded = seen_rounded | self._computed_with()
        rounded |= {name for name in declared if any(is_coarser(self._kinds[name], dtypes[each]) for each in strays)}
        for number in range(chance.runs):
            run = Run(np.random.default_rng([chance.seed, number]))
            for name, exact, stored in self._run(run, rounded, ranges, flushing=number % 2 == 1):
                if name in strays:
                    strays[name].add(stored if name in seen_rounded else exact)
                elif name in ranges:
                    ranges[name] = [np.fmin(ranges[name][0], wide(exact)), np.fmax(ranges[name][1], wide(exact))]
        found = {name: self._within(name, each, dtypes[name]) for name, each in strays.items()}
        return found | {name: self._among(name, *ends) for name, ends in ranges.items()}

    def _computed_with(self) -> set[str]:
        """The values that may be rounded, and that do more than get moved to a result."""
        used: set[str] = set()
        for node in reversed(self._nodes):
            if not only_moves(node.call) or not used.isdisjoint(node.specs):
                used.update(node.reads)
        return used & self._kinds.keys()

    def _run(
        self, run: Run, rounded: Container[str], ranged: Iterable[str], *, flushing: bool
    ) -> Iterator[tuple[str, Array, Array]]:
        """Each value of one run, before and after it is stored. Those that are `ranged` also come at their furthest."""
        own: dict[str, Array] = {}
        values = ChainMap(own, self.truths)

        def store(results: Mapping[str, Array]) -> Iterator[tuple[str, Array, Array]]:
            for name, value in results.items():
                own[name] = run.rounded(value, self._kinds[name]) if name in rounded else value
                yield name, value, own[name]

        lost = {name: self.truths[name] + AMPLIFIED * change for name, change in self._flushed.items() if flushing}
        yield from store({name: self.truths[name] for name in self._given} | lost)
        last_readers = {name: node for node in self._nodes for name in node.reads}
        for node in self._nodes:
            checkpoint()
            yield from store(self._results(node, values, run))
            if not node.specs.keys().isdisjoint(ranged):
                with contextlib.suppress(InvalidRequest):  # of which `_results` has warned
                    yield from ((name, value, value) for name, value in node.furthest(values).items())
            for name in (name for name in node.reads if last_readers[name] is node):
                own.pop(name, None)

    def _results(self, node: DisturbedNode, values: Mapping[str, Array], run: Run) -> dict[str, Array]:
        try:
            if node.disturbs:
                return node.run(values, run)
        except InvalidRequest as refusal:
            self.warnings.append(
                f"the errors before {node.call.operator.name} could not be followed through it, so the bounds after it "
                f"may be too tight. A disturbed run was refused: {refusal.detail}"
            )
        return {name: self.truths[name] for name in node.specs}

    def _within(self, name: str, strays: Strays, dtype: DType) -> Allowance:
        errors, spread = strays.limits(jumps=any(node.hides_jumps for node in self._nodes))
        if count := int(np.count_nonzero(strays.unbounded)):
            self.warnings.append(
                f"{name}: {count} of {errors.size} elements have no bound, so any finite value passes there. "
                "Small errors before them lead to NaN or infinity, as at the root of a difference near 0."
            )
        chip = Chip("float64", "float64", "float64")
        return bounded(Bound(errors), self.truths[name], dtype, chip)._replace(spread=spread)

    def _among(self, name: str, low: Array, high: Array) -> Allowance:
        low, high = np.asarray(low), np.asarray(high)
        if (open_ended := int(np.count_nonzero(low < high))) > low.size / 2:
            self.warnings.append(f"{name}: {open_ended} of {low.size} elements may take more than one value.")
        return Allowance.within(wide(self.truths[name]), also=Between(low, high))

    def stored(self, name: str, dtype: DType) -> Array:
        """A true value, rounded once."""
        return np.array(convert(self.truths[name], dtype), order="C")
