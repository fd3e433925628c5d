"""Calls that run as one kernel: any one call, or a chain of elementwise calls, perhaps behind a convolution or product.

A kernel's Python side is a `Build`. It gets a group and its input arrays, launches native code, and returns the
outputs. It runs while a tape records it, so it may look at shapes and make views, but never touch data.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from tensorpost_kernels.core.binding import Call, each
from tensorpost_kernels.core.declaration import Operator
from tensorpost_kernels.core.reference import run_reference
from tensorpost_kernels.core.wiring import Link, gather, names_in, scatter
from tensorpost_kernels.runtime.cache import BoundedCache
from tensorpost_tensors.dims import Spec, sizes
from tensorpost_tensors.dtypes import NUMPY, Array

from ..interface import Runner
from .backend import JIT
from .recutting import Liken
from .runtime.copying import contiguous, detached
from .runtime.replay import Replay, alone
from .runtime.stand_ins import Layout
from .runtime.tape import Tape, record

MAX_FUSED_KERNELS = 512
"""Compiled code is never unloaded. Past this many different groups, further ones run unfused."""

Values = Mapping[Any, Array]
Build = Callable[["Group", Values], Values]
CallBuild = Callable[[Call, Any], Mapping[str, Any]]

_compiled_groups: set[Hashable] = set()
_replays: BoundedCache[Replay] = BoundedCache(64 * 1024 * 1024)  # of calls outside programs


class Packing(NamedTuple):
    """If an input is a constant: the bytes of the form in which it is kept, and those of `scratch` that this spares."""

    kept_bytes: int
    spared_bytes: int


@dataclass(frozen=True)
class Builder:
    """`packs` has the inputs of which it makes a `derived` form, and `asks_finite` one for `is_known_finite`.

    `checks` has a function for each input whose data may be refused. In a program that data may come from the same
    run, so it is checked afterwards, and the kernel must stay within its arrays whatever it reads.

    `view` is a short cut for a call with one input and one result. It says how the result lies in the input's memory,
    or gives None if that takes the `build`. A kernel that `suits_other_sizes` tells by its `likeness` which those are.
    """

    build: Build
    takes_followers: Callable[[Call], bool]
    packs: Mapping[str, Callable[[Spec, Call], Packing]] = field(default_factory=dict)
    asks_finite: str | None = None
    checks: Mapping[str, Callable[[Call, Array], None]] = field(default_factory=dict)
    view: Callable[[Call, Layout], Layout | None] | None = None
    likeness: Liken | None = None


BUILDERS: dict[Operator, Builder] = {}


@dataclass(eq=False)
class Group:
    """`gives` are the values wanted. Within a program, inputs and results may have any strides."""

    links: Sequence[Link]
    gives: Mapping[Any, Spec]
    in_program: bool = False

    def __post_init__(self) -> None:
        self.call = self.links[0].call

    def inputs(self, values: Values) -> dict[str, Any]:
        """Those of the first call."""
        return gather(self.links[0].reads, values)

    def takes(self) -> dict[Any, Spec]:
        """The values that it reads and does not write."""
        written = {name for link in self.links for name in names_in(link.writes)}
        read = {name: spec for link in self.links for name, spec in scatter(link.reads, link.call.inputs).items()}
        return {name: spec for name, spec in read.items() if name not in written}

    def record(self, inputs: Mapping[Any, Layout]) -> Tape:
        def build(arrays: list[Array]) -> list[Array]:
            results = BUILDERS[self.call.operator].build(self, dict(zip(inputs, arrays, strict=True)))
            return [(detached if self.in_program else contiguous)(results[name]) for name in self.gives]

        return record(build, list(inputs.values()))

    def may_be_compiled(self) -> bool:
        """Whether this group is within `MAX_FUSED_KERNELS`. If it is, and its sizes are known, it now counts."""
        pattern: list[Hashable] = [*self.gives]
        for call, reads, writes in self.links:
            specs = [(spec.dtype, *[dim == 1 for dim in spec.shape]) for spec in call.tensors]
            flags = [value for value in call.attrs.values() if isinstance(value, bool | str)]
            pattern += [call.operator, *names_in(reads), *names_in(writes), *specs, *flags]
        key, has_room = tuple(pattern), len(_compiled_groups) < MAX_FUSED_KERNELS
        if has_room and isinstance(self.call.work, int):
            _compiled_groups.add(key)
        return has_room or key in _compiled_groups


def _record_alone(link: Link) -> Replay:
    group = Group([link], link.named(link.call.outputs))
    inputs = {name: Layout.whole(sizes(spec.shape), NUMPY[spec.dtype]) for name, spec in group.takes().items()}
    return alone(group.record(inputs), len(inputs))


def _weigh(replay: Replay) -> int:
    """Its tables, and enough for its call and its closures to keep their number to about a thousand."""
    return replay.nbytes + 64 * 1024


def _prepare_alone(call: Call) -> Runner:
    """The runner of a call outside a program."""
    link, ports = Link.of(call), list(call.inputs)
    record = partial(_record_alone, link)
    checks, names = BUILDERS[call.operator].checks.items(), names_in(link.writes)
    has_lists = any(isinstance(spec, list) for spec in (*call.inputs.values(), *call.outputs.values()))

    def run(inputs: Mapping[str, Any]) -> dict[str, Any]:
        for port, check in checks:
            if port in inputs:
                check(call, inputs[port])
        replay = _replays.get(call, record, _weigh)
        if has_lists:
            results = replay([contiguous(array) for port in ports for array in each(inputs[port])])
            return gather(link.writes, dict(zip(names, results, strict=True)))
        return dict(zip(names, replay([contiguous(inputs[port]) for port in ports]), strict=True))

    return run


def group_kernel(
    *operators: Operator,
    takes_followers: Callable[[Call], bool] = lambda call: True,
    unless: Callable[[Call, Mapping[str, Any]], bool] | None = None,
    **options: Any,
) -> Callable[[Build], Build]:
    """Register the `Build` of groups that begin with one of these operators.

    `options` are those of a `Builder` and of a `Kernel`. `unless` looks at a call's data for what the kernel would get
    wrong, and leaves that to the reference.
    """
    own = {
        name: options.pop(name) for name in ("packs", "asks_finite", "checks", "view", "likeness") if name in options
    }

    def prepare(call: Call) -> Runner:
        run = _prepare_alone(call)
        if unless is None:
            return run
        return lambda inputs: run_reference(call, inputs) if unless(call, inputs) else run(inputs)

    def register(build: Build) -> Build:
        BUILDERS.update(dict.fromkeys(operators, Builder(build, takes_followers, **own)))
        JIT.kernel(*operators, in_regions=unless is None, **options)(prepare)
        return build

    return register


def call_kernel(*operators: Operator, **options: Any) -> Callable[[CallBuild], CallBuild]:
    """As `group_kernel`, for a kernel that needs to know nothing beyond its own call and that call's inputs."""

    def register(build: CallBuild) -> CallBuild:
        @group_kernel(*operators, takes_followers=lambda call: False, **options)
        def _(group: Group, values: Values) -> Values:
            outputs = build(group.call, group.inputs(values))
            return group.links[0].named({port: outputs[port] for port in group.call.outputs})

        return build

    return register
