"""The steps that compute some of a program's values from inputs of known shapes."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tensorpost_tensors.dims import Spec, size

from .. import formats
from ..backends.jit import groups
from ..backends.jit.backend import JIT
from ..binding import Operand, bind, each
from ..dispatch import Plan
from ..jobs import Cost, checkpoint
from .graph import Node, at_node, gather, scatter
from .grouping import Planned, group_nodes

Values = dict[str, Any]


@dataclass
class Step:
    """One kernel's run. `gives` are the values that outlive it, and `frees` those that nothing reads after it."""

    members: list[Planned]
    gives: dict[str, Spec]
    group: groups.Group | None
    frees: list[str] = field(default_factory=list)

    @cached_property
    def run(self) -> Callable[[Values], Mapping[str, Any]]:
        if self.group:
            return self.group.prepare()
        [(node, plan)] = self.members
        return lambda values: scatter(node.outputs, plan.run(gather(node.inputs, values)))

    @property
    def scratch_bytes(self) -> int:
        return self.group.scratch_bytes() if self.group else self.members[0].plan.cost.scratch_bytes

    def describe(self) -> dict[str, Any]:
        return {
            "nodes": [node.index for node, _ in self.members],
            "ops": [node.operator.name for node, _ in self.members],
            "backend": JIT.name if self.group else self.members[0].plan.backend.name,
        }


class Schedule:
    """Making one checks every node against the shapes in `specs`, and runs and compiles nothing."""

    def __init__(
        self,
        nodes: Sequence[Node],
        specs: Mapping[str, Spec],
        sizes: Mapping[str, int],
        wanted: Collection[str],
        backend: str,
        constants: groups.Constants,
    ) -> None:
        self.specs = dict(specs)
        readers = Counter([*wanted, *(name for node in nodes for name in node.reads)])
        planned = [self._plan(node, sizes, readers, backend) for node in nodes]
        self.steps = [
            step for members in group_nodes(planned, backend) for step in self._steps(members, readers, constants)
        ]
        last_use = {name: step for step in self.steps for name in self._touched(step)}
        for name, step in last_use.items():
            if name not in wanted and name not in specs:
                step.frees.append(name)
        self.outputs = {name: self.specs[name] for name in wanted}

    def _plan(self, node: Node, sizes: Mapping[str, int], readers: Mapping[str, int], backend: str) -> Planned:
        operands = gather(node.inputs, {name: Operand(self.specs[name]) for name in node.reads})
        outputs = [port for port, names in node.outputs.items() if any(name in readers for name in each(names))]
        with at_node(node.index):
            plan = Plan(bind(node.operator, operands, node.attrs_for(sizes), outputs, names=True), backend)
            self.specs |= scatter(node.outputs, plan.call.outputs)
        return Planned(node, plan)

    def _steps(self, members: list[Planned], readers: Counter[str], constants: groups.Constants) -> Iterator[Step]:
        inner_reads = Counter(name for node, _ in members for name in node.reads)
        written = [name for node, plan in members for name in scatter(node.outputs, plan.call.outputs)]
        gives = {name: self.specs[name] for name in written if readers[name] > inner_reads[name]}
        first = members[0].plan
        if len(members) == 1 and not groups.takes(first.call, first.backend):
            yield Step(members, {name: self.specs[name] for name in written}, None)
            return
        links = [
            groups.Link(plan.call, node.inputs, scatter(node.outputs, plan.call.outputs)) for node, plan in members
        ]
        group = groups.Group(links, gives, constants)
        if len(members) == 1 or group.may_be_compiled():
            yield Step(members, gives, group)
            return
        for node, plan in members:  # the same kernels one by one, which give the same bits
            yield from self._steps([Planned(node, Plan(plan.call, JIT.name))], readers, constants)

    @staticmethod
    def _touched(step: Step) -> list[str]:
        inner = {name for node, _ in step.members for name in node.writes}
        return [name for node, _ in step.members for name in node.reads if name not in inner] + list(step.gives)

    @cached_property
    def cost(self) -> Cost:
        held = peak = 0
        for step in self.steps:
            held += _bytes(step.gives.values())
            peak = max(peak, held + step.scratch_bytes)
            held -= _bytes([self.specs[name] for name in step.frees])
        work = sum(size(plan.call.work) for step in self.steps for _, plan in step.members)
        # The peak is counted beside the results, because a result may have to be copied into C order.
        return Cost(_bytes(self.outputs.values()), peak, work)

    def run(self, values: Values) -> Values:
        """The wanted values. `values` holds the inputs, and is used up."""
        for step in self.steps:
            checkpoint()
            with at_node(step.members[0].node.index):
                values.update(step.run(values))
            for name in step.frees:
                del values[name]
        return {name: values[name] for name in self.outputs}


def _bytes(specs: Collection[Spec]) -> int:
    return sum(size(formats.stored_bytes(spec)) for spec in specs)
