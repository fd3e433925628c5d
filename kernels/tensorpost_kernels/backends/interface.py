"""What a back end is, and how a kernel joins one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import Spec, size
from tensorpost_tensors.dtypes import ALL, DType
from tensorpost_tensors.literals import Bare
from tensorpost_tensors.values import Formatted

from .. import formats
from ..core.binding import Call
from ..core.declaration import Operator
from ..core.registry import find_operator
from ..core.wiring import Link, at_node, gather, names_in, scatter
from ..runtime.jobs import Cost, checkpoint
from ..runtime.repeats import Shared
from .regions import HOST, Buffers, Executable, Lap, Lifetimes, Memory, Outline, Region

Runner = Callable[[Mapping[str, Any]], Mapping[str, Any]]
"""Computes a call's wanted outputs from its plain inputs, both by name. It never writes to an input."""
Prepare = Callable[[Call], Runner]
Condition = Callable[[Call], str | None]
"""Gives the reason to decline a call, or None to take it. A dimension may still be a name."""


def always(call: Call) -> None:
    """The condition that declines nothing."""


@dataclass(frozen=True)
class Kernel:
    """One back end's implementation of one operator.

    `prepare` runs once for each plan, before its first run, so it may compile. `declines` refuses what the kernel
    cannot do, and `declines_auto` also what it would do no faster than a back end further down the list.
    `scratch` bounds the bytes that a run needs beside its inputs and outputs. With `in_regions`, programs hand such
    nodes to the back end's `lowering`. The last three flags are what `/v1/ops/{op}` says of it.
    """

    prepare: Prepare
    dtypes: tuple[DType, ...] = ALL
    declines: Condition = always
    declines_auto: Condition = always
    scratch: Callable[[Call], int] = lambda call: 0
    in_regions: bool = False
    dynamic_shape: bool = True
    dynamic_rank: bool = True
    lowers_precision: bool = False

    def refusal(self, call: Call, *, auto: bool) -> str | None:
        for spec in call.tensors:
            if spec.dtype not in self.dtypes:
                return f"it takes {', '.join(self.dtypes)}, but the call has {spec.dtype}"
        return self.declines(call) or (self.declines_auto(call) if auto else None)


@dataclass(frozen=True)
class Status:
    """A back end's runtime kind, and the reason if it is unavailable."""

    runtime: str
    reason: str | None = None


BACKENDS: dict[str, "Backend"] = {}


@dataclass(eq=False)
class Backend:
    """A named set of kernels, registered as it is made. `auto` asks those of higher `priority` first.

    One with a `lowering` compiles whole regions of a program, whose values stay in its `memory`. A built-in one that
    `gives_way` is replaced by a plugin's of the same name, which may be the older of the two. `not_auto` is the
    reason why `auto` never takes it.
    """

    name: str
    priority: int = 0
    status: Callable[[], Status] = lambda: Status("unknown")
    copy: formats.Copy = np.copyto
    kernels: dict[Operator, Kernel] = field(default_factory=dict)
    fallback: Kernel | None = None
    _: KW_ONLY
    memory: Memory = HOST
    lowering: Callable[[Region], Executable] | None = None
    is_instant: Callable[[Cost, bool], bool] = lambda cost, has_run: False
    gives_way: bool = False
    not_auto: str | None = None

    def __post_init__(self) -> None:
        if self.name == "auto" or (self.name in BACKENDS and not BACKENDS[self.name].gives_way):
            raise ValueError(f"the back end name {self.name!r} is taken")
        BACKENDS[self.name] = self
        self._plans: Shared[Call, Plan] = Shared()

    def kernel(self, *operators: Operator | str, **options: Any) -> Callable[[Prepare], Prepare]:
        """Register the decorated function as the `prepare` of a `Kernel` for these operators, or names of them."""
        found = list(map(find_operator, operators))

        def register(prepare: Prepare) -> Prepare:
            self.kernels |= dict.fromkeys(found, Kernel(prepare, **options))
            return prepare

        return register

    def lowers(self, *operators: Operator | str, **options: Any) -> None:
        """Register operators that `lowering` takes. A call outside a program then runs as a region of one node."""
        self.kernel(*operators, in_regions=True, **options)(self._prepare_as_region)

    def kernel_for(self, operator: Operator) -> Kernel | None:
        return self.kernels.get(operator, self.fallback)

    def refusal(self, call: Call, *, auto: bool) -> str | None:
        """Why this back end does not take the call, if it does not."""
        if (kernel := self.kernel_for(call.operator)) is None:
            return f"it has no kernel for {call.operator.name}"
        if not (self.lowering or self.fallback) and call.mixes_widths:  # plain kernels count on the signatures
            return "it takes no float32 number beside a 16-bit input, and 16 bits would lose this one"
        return kernel.refusal(call, auto=auto) or (self.not_auto if auto else None) or self.status().reason

    def would_lower(self, call: Call) -> bool:
        """Whether a call that it does not refuse goes to its `lowering`."""
        kernel = self.kernel_for(call.operator)
        return kernel is not None and kernel.in_regions and not any(spec.format for spec in call.tensors)

    def lower(self, region: Region) -> Executable:
        """For a region of calls that it `would_lower`."""
        return (self.lowering or self.in_turn)(region)

    def in_turn(self, region: Region) -> Executable:
        """Any region of calls that it does not refuse, as one kernel after another on the host's arrays."""
        plans = {call: self._plans.get(call, lambda call: Plan(call, self)) for call in dict.fromkeys(region.calls)}
        return _InTurn(region.outline, [plans[call] for call in region.calls])

    def _prepare_as_region(self, call: Call) -> Runner:
        link = Link.of(call)
        executable = self.lower(Region.of(link))
        executable.warm()

        def run(inputs: Mapping[str, Any]) -> dict[str, Any]:
            buffers = {name: self.memory.upload(array) for name, array in scatter(link.reads, inputs).items()}
            results = executable.run(buffers)
            return gather(link.writes, {name: self.memory.download(results[name]) for name in names_in(link.writes)})

        return run


_era = 0


def era() -> int:
    """A part of the key of every remembered choice of back end."""
    return _era


def replan() -> None:
    """Have every call and program choose its back ends anew, since one of them has come or gone."""
    global _era
    _era += 1


def by_priority() -> list[Backend]:
    return sorted(BACKENDS.values(), key=lambda backend: -backend.priority)


class Plan:
    """A bound call and the kernel chosen for it. It holds no data, so one plan serves every call like it."""

    def __init__(self, call: Call, backend: Backend) -> None:
        self.call, self.backend = call, backend
        kernel = backend.kernel_for(call.operator)
        assert kernel is not None
        self.kernel = kernel
        self.formatted = any(spec.format for spec in call.tensors)
        self.has_run = False

    @cached
    def result_bytes(self) -> list[int]:
        return [size(formats.stored_bytes(spec)) for spec in self.call.results]

    @cached
    def cost(self) -> Cost:
        # A sparse input is tiny on the wire but not once it is dense, so the limit on results must see it too.
        plain_forms = [size(spec.nbytes) for spec in self.call.tensors if spec.format]
        scratch = self.kernel.scratch(self.call) + sum(plain_forms)
        return Cost(max([sum(self.result_bytes), *plain_forms]), scratch, size(self.call.work))

    @property
    def instant(self) -> bool:
        # Changing a format may compile too.
        return self.backend.is_instant(self.cost, self.has_run and not self.formatted)

    @cached
    def runner(self) -> Runner:
        return self.kernel.prepare(self.call)

    def run(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        """Run on tensors that match the call. An output may be a view of an input."""
        outputs = dict(self.runner(self.plain_inputs(tensors)))
        if self.formatted:
            for name, spec in self.call.outputs.items():
                if isinstance(spec, Spec) and spec.format:
                    outputs[name] = formats.to_format(outputs[name], spec.format, self.backend.copy)
        self.has_run = True
        return outputs

    def plain_inputs(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        """The inputs as kernels take them: plain arrays of the bound dtypes."""
        return {
            name: value if type(value) is np.ndarray else self._plain(value, self.call.inputs[name], f"inputs.{name}")
            for name, value in tensors.items()
        }

    def _plain(self, value: Any, spec: Any, field: str) -> Any:
        if isinstance(value, list):
            return [self._plain(item, spec[index], f"{field}[{index}]") for index, item in enumerate(value)]
        if isinstance(value, Formatted):
            return formats.to_plain(value, field, self.backend.copy)
        return value.to_array(spec.dtype, field) if isinstance(value, Bare) else value


def _lifetimes(outline: Outline) -> Lifetimes:
    return Lifetimes([(node.reads, node.writes) for node in outline.nodes], outline.gives)


class _InTurn:
    weights_bytes = nbytes = 0

    def __init__(self, outline: Outline, plans: Sequence[Plan]) -> None:
        self._outline, self._plans = outline, plans

    @property
    def groups(self) -> list[list[int]]:
        return [[place] for place in range(len(self._plans))]

    @cached
    def peak_bytes(self) -> int:
        return self._outline.note(_lifetimes).peak((plan.result_bytes, plan.cost.scratch_bytes) for plan in self._plans)

    @property
    def instant(self) -> bool:
        return all(plan.instant for plan in self._plans)

    def warm(self) -> None:
        """Each kernel is prepared as it first runs."""

    def run(self, inputs: Buffers, lap: Lap | None = None) -> Buffers:
        outline = self._outline
        values = {name: outline.constants.values[name] for name in outline.fixed} | inputs
        steps = zip(outline.nodes, self._plans, outline.note(_lifetimes).frees, strict=True)
        for place, (node, plan, frees) in enumerate(steps):
            checkpoint()
            with at_node(node.index, node.name):
                values |= scatter(node.outputs, plan.run(gather(node.inputs, values)))
            for name in frees:
                del values[name]
            if lap:
                lap(place)
        return {name: values[name] for name in outline.gives}
