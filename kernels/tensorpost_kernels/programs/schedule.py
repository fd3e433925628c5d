"""The steps that compute some of a program's values from inputs of known shapes."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from tensorpost_tensors.dims import Spec, size

from .. import formats
from ..backends.jit import groups
from ..backends.jit.runtime.copying import contiguous
from ..backends.jit.runtime.tape import Tape
from ..core.binding import Operand, bind, each
from ..core.wiring import Link, gather, scatter
from ..dispatch.calls import WARM_INSTANT_WORK, Plan
from ..runtime.jobs import Cost, checkpoint
from .graph import Node, at_node
from .grouping import Planned, group_nodes

Values = dict[str, Any]

_MOST_INSTANT_STEPS = 16


class Step(NamedTuple):
    """One kernel's run, and the values that outlive it. Without a `group`, it is one node's plan."""

    members: list[Planned]
    gives: dict[str, Spec]
    group: groups.Group | None

    @property
    def reads(self) -> set[str]:
        read = {name for node, _ in self.members for name in node.reads}
        return read.difference(*(node.writes for node, _ in self.members))

    def run(self, values: Values) -> Values:
        [(node, plan)] = self.members
        with at_node(node.index):
            return scatter(node.outputs, plan.run(gather(node.inputs, values)))

    def describe(self) -> dict[str, Any]:
        return {
            "nodes": [node.index for node, _ in self.members],
            "ops": [node.operator.name for node, _ in self.members],
            "backend": self.members[0].plan.backend.name,
        }


class _Stretch:
    """`jit` steps in a row. They run from one tape, in whose workspace all values that are not given away stay."""

    def __init__(self, steps: Sequence[Step], gives: Sequence[str], constants: groups.Constants) -> None:
        self._groups = [step.group for step in steps if step.group]
        self._gives = gives
        read = groups.outside_reads(self._groups)
        self._constants = [name for name in read if name in constants.names]
        self._inputs = [name for name in read if name not in constants.names]
        self._tape: Tape | None = None

    def run(self, values: Values) -> Values:
        if self._tape is None:
            constants = {name: contiguous(values[name]) for name in self._constants}
            self._tape = groups.record(self._groups, self._gives, constants)
        return self._tape([contiguous(values[name]) for name in self._inputs])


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
        self._specs, self._constants = dict(specs), constants
        self._has_run = False
        readers = Counter([*wanted, *(name for node in nodes for name in node.reads)])
        planned = [self._plan(node, sizes, readers, backend) for node in nodes]
        self.steps = [step for members in group_nodes(planned, backend) for step in self._steps(members, readers)]
        self.outputs = {name: self._specs[name] for name in wanted}
        last_use = {name: index for index, step in enumerate(self.steps) for name in (*step.reads, *step.gives)}
        self._frees: list[list[str]] = [[] for _ in self.steps]
        for name, index in last_use.items():
            if name not in self.outputs and name not in specs:
                self._frees[index].append(name)

    def _plan(self, node: Node, sizes: Mapping[str, int], readers: Mapping[str, int], backend: str) -> Planned:
        operands = gather(node.inputs, {name: Operand(self._specs[name]) for name in node.reads})
        outputs = [port for port, names in node.outputs.items() if any(name in readers for name in each(names))]
        with at_node(node.index):
            plan = Plan(bind(node.operator, operands, node.attrs_for(sizes), outputs, names=True), backend)
            self._specs |= scatter(node.outputs, plan.call.outputs)
        return Planned(node, plan)

    def _steps(self, members: list[Planned], readers: Counter[str]) -> Iterator[Step]:
        inner_reads = Counter(name for node, _ in members for name in node.reads)
        links = [Link(plan.call, node.inputs, node.outputs) for node, plan in members]
        written = {name: spec for link in links for name, spec in link.named(link.call.outputs).items()}
        gives = {name: spec for name, spec in written.items() if len(members) == 1 or readers[name] > inner_reads[name]}
        group = groups.Group(links, gives, self._constants) if members[0].is_recorded else None
        if group is None or len(members) == 1 or group.may_be_compiled():
            yield Step(members, gives, group)
        else:  # the same kernels one by one, which give the same bits
            for member in members:
                yield from self._steps([member], readers)

    @cached_property
    def cost(self) -> Cost:
        held = peak = 0
        for step, frees in zip(self.steps, self._frees, strict=True):
            held += _bytes(step.gives.values())
            peak = max(
                peak, held + (step.group.scratch_bytes() if step.group else step.members[0].plan.cost.scratch_bytes)
            )
            held -= _bytes(self._specs[name] for name in frees)
        work = sum(size(plan.call.work) for step in self.steps for _, plan in step.members)
        # The peak is counted beside the results, because a tape keeps those apart from its workspace.
        return Cost(_bytes(self.outputs.values()), peak, work)

    @property
    def is_instant(self) -> bool:
        """Whether a run has nothing left to compile, and ends sooner than a hop to another thread would."""
        if not self._has_run or len(self.steps) > _MOST_INSTANT_STEPS or self.cost.work > WARM_INSTANT_WORK:
            return False
        return all(step.group or step.members[0].plan.instant for step in self.steps)

    @cached_property
    def _stages(self) -> list[tuple[Step | _Stretch, list[str]]]:
        """What to run, and the values to drop after each."""
        stages: list[tuple[Step | _Stretch, list[str]]] = []
        pairs = zip(self.steps, self._frees, strict=True)
        for is_recorded, run in itertools.groupby(pairs, key=lambda pair: pair[0].group is not None):
            steps, frees = zip(*run, strict=True)
            if not is_recorded:
                stages += zip(steps, frees, strict=True)
                continue
            made, freed = {name: None for step in steps for name in step.gives}, set().union(*frees)
            stretch = _Stretch(steps, [name for name in made if name not in freed], self._constants)
            stages.append((stretch, [name for name in freed if name not in made]))
        return stages

    def run(self, values: Values) -> Values:
        """The wanted values. `values` holds the inputs, and is used up."""
        for stage, frees in self._stages:
            checkpoint()
            values.update(stage.run(values))
            for name in frees:
                del values[name]
        self._has_run = True
        return {name: values[name] for name in self.outputs}


def _bytes(specs: Iterable[Spec]) -> int:
    return sum(size(formats.stored_bytes(spec)) for spec in specs)
