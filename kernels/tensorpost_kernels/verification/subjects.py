"""What a verdict is about: one call of an operator, or a program on one set of inputs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import FLOATS, Array, DType
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.names import as_map, subfield, suggest

from ..core.binding import Call, each
from ..core.declaration import Operator, Rule
from ..core.disturbance import Steps
from ..core.reference import run_reference
from ..core.wiring import Link, gather, scatter
from ..dispatch.calls import plan_for, read_inputs
from ..operators.types import wide
from ..programs import Program
from ..runtime.jobs import Cost
from .allowances import EVALUATIONS, Allowance, Tensors, derived_allowances, each_input, flushed, is_simulated
from .precision import Precision
from .simulation import Chance, Simulation, simulation_cost
from .unrolling import unrolled

_SCRATCH_BYTES_PER_ELEMENT = 112
_LARGE_WORK = 2**31


class Reading(NamedTuple):
    """For each output and each of its tensors, the allowances of which an element must meet one."""

    allowances: Mapping[str, Sequence[Sequence[Allowance]]]
    warnings: Sequence[str] = ()


class Subject(Protocol):
    outputs: Mapping[str, Any]
    """The `Spec` of each value that the candidate holds, or a list of them."""
    inner: frozenset[str]
    """Those among them that are no results, and so may be any float."""
    names: Sequence[str]
    """What `values` and `partials` may name."""
    calls: Sequence[Call]

    def cost(self, chance: Chance) -> Cost: ...

    def allowances(self, precision: Precision, dtypes: Mapping[str, DType], got: Tensors, chance: Chance) -> Reading:
        """`dtypes` are those in which the outputs are judged, and `got` has the candidate's that are well shaped."""

    def expected(self) -> Mapping[str, Sequence[Allowance]]:
        """The reference's results, for a caller's own tolerances."""


def bounding_cost(call: Call, runs: int) -> Cost:
    """What it takes to bound a call's outputs, and to compare a candidate with them."""
    if is_simulated(call):
        return simulation_cost([Link.of(call)], sum(size(spec.size) for spec in call.results), runs)
    elements = sum(size(spec.size) for spec in call.tensors)
    passes = EVALUATIONS if isinstance(call.operator.accuracy_rule, Rule) else 2
    return Cost(0, _SCRATCH_BYTES_PER_ELEMENT * elements, passes * size(call.work) + 32 * elements)


def _require_some(candidate: Mapping[str, Any], outputs: Sequence[str]) -> None:
    if not candidate:
        raise InvalidRequest(f"the candidate must hold one or more of: {', '.join(outputs)}.", "candidate")


class OneCall:
    """`candidate` has the tensors to judge, by their proper names."""

    inner: frozenset[str] = frozenset()

    def __init__(self, operator: Operator, inputs: object, attrs: object, candidate: object) -> None:
        self._tensors, operands = read_inputs(operator, inputs)
        whole = plan_for(operator, operands, attrs, "numpy").call
        self.candidate = operator.output_names.rekey(candidate, "candidate")
        _require_some(self.candidate, list(whole.outputs))
        for name in self.candidate.keys() - whole.outputs.keys():
            detail = f"with these attributes there is no output {quote(name)}, only: {', '.join(whole.outputs)}."
            raise InvalidRequest(detail, f"candidate.{name}")
        self.plan = plan_for(operator, operands, attrs, "numpy", list(self.candidate))
        self.call = self.plan.call
        self.calls: Sequence[Call] = [self.call]
        self.outputs: Mapping[str, Any] = self.call.outputs
        self._evaluations: tuple[dict[Any, Any], ...] = ({}, {})  # of the inputs, and of the flushed ones
        steps = operator.accuracy_rule
        self.names: Sequence[str] = [*whole.outputs, *(steps.names if isinstance(steps, Steps) else ())]

    def cost(self, chance: Chance) -> Cost:
        # The truth is never sent, but it is a result all the same, and the limit on results must see it.
        return bounding_cost(self.call, chance.runs)._replace(result_bytes=self.plan.cost.result_bytes)

    def allowances(self, precision: Precision, dtypes: Mapping[str, DType], got: Tensors, chance: Chance) -> Reading:
        call, inputs = self.call, self.plan.plain_inputs(self._tensors)
        if is_simulated(call):
            link = Link.of(call)
            simulation = Simulation([link], scatter(link.reads, inputs), precision)
            stored = {name: dtypes[port] for port, names in link.writes.items() for name in each(names)}
            found = gather(link.writes, simulation.allowances(stored, stored, chance))
            return Reading({name: [[one] for one in each(found[name])] for name in found}, simulation.warnings)
        variants = [inputs, each_input(flushed, inputs)] if precision.flush_subnormals else [inputs]
        readings = [
            derived_allowances(call, variant, precision, dtypes, got, evaluations)
            for variant, evaluations in zip(variants, self._evaluations, strict=False)
        ]
        return Reading({name: list(zip(*(one[name] for one in readings), strict=True)) for name in call.outputs})

    def expected(self) -> Mapping[str, Sequence[Allowance]]:
        """The rule still says how large a term is."""
        call, inputs = self.call, self.plan.plain_inputs(self._tensors)
        dtypes = {name: each(specs)[0].dtype for name, specs in call.outputs.items()}
        derived = derived_allowances(call, inputs, Precision(), dtypes, {}, self._evaluations[0])
        return {
            name: [
                Allowance.within(wide(one), term=own.term) for one, own in zip(each(value), derived[name], strict=True)
            ]
            for name, value in self.reference().items()
        }

    @property
    def terms_if_large(self) -> int | None:
        """About how many terms each sum has, if the call is a large product."""
        is_product = self.call.operator.name in ("matmul", "fc", "scaled_matmul", "matmul_with_flatten")
        work = size(self.call.work)
        return work // (2 * max(size(self.call.results[0].size), 1)) + 8 if is_product and work >= _LARGE_WORK else None

    def reference(self) -> dict[str, Any]:
        return run_reference(self.call, self.plan.plain_inputs(self._tensors))

    def other_choices(self) -> Iterator[tuple[dict[str, Any], "OneCall"]]:
        """The same call with one flag or choice changed, where that is valid and gives results of the same shapes."""
        operator = self.call.operator
        attrs = {name: self.call.attrs[name] for name in operator.attributes}
        for name, attribute in operator.attributes.items():
            choices = (False, True) if attribute.type == "bool" else attribute.choices * (attribute.type == "string")
            for choice in (choice for choice in choices if choice != attrs[name]):
                try:
                    other = OneCall(operator, self._tensors, attrs | {name: choice}, self.candidate)
                except InvalidRequest:
                    continue
                if other.outputs == self.outputs and size(other.call.work) <= 2 * size(self.call.work):
                    yield {name: choice}, other


class ProgramRun:
    """The `candidate` may hold any value that a node writes."""

    def __init__(self, program: Program, inputs: object, candidate: object) -> None:
        graph = program.graph
        self.candidate = as_map(candidate, "candidate")
        _require_some(self.candidate, graph.outputs)
        written = [name for node in graph.nodes for name in node.writes]
        known = dict.fromkeys([*graph.outputs, *written])
        for name in self.candidate.keys() - known.keys():
            detail = f"no node gives the value {quote(name)}. {suggest(name, list(known)[:200])}"
            raise InvalidRequest(detail.strip(), subfield("candidate", name), code="unknown_name")
        self.unrolled = unrolled(program, inputs, list(self.candidate))
        order = {name: place for place, name in enumerate(self.unrolled.specs)}
        self.outputs: Mapping[str, Any] = {
            name: self.unrolled.specs[name] for name in sorted(self.candidate, key=order.__getitem__)
        }
        self.inner = frozenset(self.outputs).difference(graph.outputs)
        self.names: Sequence[str] = [*written, *graph.placeholders, *graph.constants]
        self.calls: Sequence[Call] = [link.call for link in self.unrolled.links]

    def cost(self, chance: Chance) -> Cost:
        specs = self.outputs.values()
        cost = simulation_cost(self.unrolled.links, sum(size(spec.size) for spec in specs), chance.runs)
        return cost._replace(result_bytes=sum(size(spec.nbytes) for spec in specs))

    def allowances(self, precision: Precision, dtypes: Mapping[str, DType], got: Tensors, chance: Chance) -> Reading:
        simulation = Simulation(self.unrolled.links, self.unrolled.given(), precision)
        found = simulation.allowances(dtypes, self.outputs.keys() - self.inner, chance)
        return Reading({name: [[found[name]]] for name in found}, simulation.warnings)

    def expected(self) -> Mapping[str, Sequence[Allowance]]:
        simulation = Simulation(self.unrolled.links, self.unrolled.given(), Precision())
        return {
            name: [Allowance.within(wide(simulation.stored(name, spec.dtype)))] for name, spec in self.outputs.items()
        }

    def computed_floats(self) -> list[str]:
        """The float values that one node writes and another reads."""
        read = {name for node in self.unrolled.nodes for name in node.reads}
        written = (name for node in self.unrolled.nodes for name in node.writes)
        return [name for name in written if name in read and self.unrolled.specs[name].dtype in FLOATS]

    def first_failure(self, passed: Mapping[str, bool]) -> dict[str, Any]:
        """The earliest value that is wrong, and the nodes that lead to it from the values that are right."""
        value = next(name for name in self.outputs if not passed[name])
        needed, suspects = {value}, []
        for node in reversed(self.unrolled.nodes):
            if not needed.isdisjoint(node.writes):
                suspects.append(node)
                needed.update(name for name in node.reads if not passed.get(name))
        writer = suspects[0] if suspects else None
        return {
            "value": value,
            "node": writer and writer.index,
            "op": writer and writer.operator.name,
            "name": writer and writer.name,
            "suspects": [node.index for node in reversed(suspects)],
        }


def with_tolerances(allowance: Allowance, rtol: float, atol: float) -> Allowance:
    wanted: Array = allowance.wanted
    return Allowance.within(wanted, np.nan_to_num(atol + rtol * np.abs(wanted.astype(np.float64))), term=allowance.term)
