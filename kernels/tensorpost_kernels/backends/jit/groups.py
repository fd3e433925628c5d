"""Calls that run as one kernel: any one call, or a chain of elementwise calls, perhaps behind a convolution or product.

A kernel's Python side is a `Build`. It gets a group and its input arrays, launches native code, and returns the
outputs. It runs once, while a tape records it, so it may look at shapes and make views, but never touch data.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from tensorpost_kernels.codegen.formulas import FORMULAS
from tensorpost_kernels.core.binding import Call, each
from tensorpost_kernels.core.declaration import Operator
from tensorpost_kernels.core.reference import run_reference
from tensorpost_kernels.core.wiring import Link, gather, scatter
from tensorpost_kernels.runtime.cache import BoundedCache
from tensorpost_tensors.dims import Spec, size
from tensorpost_tensors.dtypes import Array

from ..interface import Runner
from .backend import JIT
from .runtime.copying import contiguous
from .runtime.tape import Tape, at_once

MAX_FUSED_KERNELS = 512
"""Compiled code is never unloaded. Past this many different groups, further ones run unfused."""

T = TypeVar("T")
Values = Mapping[Any, Array]
Build = Callable[["Group", Values], Values]

_compiled_groups: set[Hashable] = set()
_tapes: BoundedCache[Tape] = BoundedCache(64 * 1024 * 1024)  # of calls outside programs


@dataclass
class Constants:
    """A program's constants: all their names, the values known so far, and what kernels have made from them."""

    names: Container[str]
    values: dict[str, Any]
    derived: dict[Hashable, Any] = field(default_factory=dict)


@dataclass
class Group:
    """`gives` are the values wanted. Within a program there are `constants`, and results may have any strides."""

    links: Sequence[Link]
    gives: Mapping[Any, Spec]
    constants: Constants | None = None

    @property
    def call(self) -> Call:
        return self.links[0].call

    @property
    def in_program(self) -> bool:
        return self.constants is not None

    def inputs(self, values: Values) -> dict[str, Any]:
        """Those of the first call."""
        return gather(self.links[0].reads, values)

    def is_constant(self, port: str) -> bool:
        return self.constants is not None and self.links[0].reads[port] in self.constants.names

    def derive(self, port: str, purpose: Hashable, make: Callable[[], T]) -> T:
        """Something that kernels make from an input of the first call: only once, if that input is a constant."""
        if self.constants is None or not self.is_constant(port):
            return make()
        if (key := (self.links[0].reads[port], purpose)) not in self.constants.derived:
            self.constants.derived[key] = at_once(make)
        made: T = self.constants.derived[key]
        return made

    def build(self, values: Values) -> Values:
        return _BUILDERS[self.call.operator].build(self, values)

    def scratch_bytes(self) -> int:
        """The first kernel's own, and room for each operand of the elementwise calls that may be laid out anew."""
        operands = outside_reads([self])
        if is_elementwise(self.call):
            return sum(size(spec.nbytes) for spec in operands.values())
        result, own = next(iter(self.gives.values())), scatter(self.links[0].reads, self.call.inputs)
        vectors = (1, *result.shape[1:2], *result.shape[-1:])  # the sizes of a number and of a value for each column
        spread = [spec for name, spec in operands.items() if name not in own and spec.size not in vectors]
        copies = sum(size(spec._replace(shape=result.shape).nbytes) for spec in spread)
        return JIT.kernels[self.call.operator].scratch(self.call) + copies

    def may_be_compiled(self) -> bool:
        """Whether this group is within `MAX_FUSED_KERNELS`. If it is, and its sizes are known, it now counts."""
        numbers: dict[Any, int] = {}
        pattern: list[Hashable] = []
        for call, reads, writes in self.links:
            names = [name for wiring in (reads, writes) for names in wiring.values() for name in each(names)]
            specs = [(spec.dtype, *[dim == 1 for dim in spec.shape]) for spec in call.tensors]
            flags = [value for value in call.attrs.values() if isinstance(value, bool | str)]
            pattern += [call.operator, *[numbers.setdefault(name, len(numbers)) for name in names], *specs, *flags]
        key, has_room = (*pattern, *[numbers[name] for name in self.gives]), len(_compiled_groups) < MAX_FUSED_KERNELS
        if has_room and isinstance(self.call.work, int):
            _compiled_groups.add(key)
        return has_room or key in _compiled_groups


def record(groups: Sequence[Group], gives: Iterable[Any], constants: Values) -> Tape:
    """One tape for groups that run in a row. It takes the values that `outside_reads` lists."""

    def build(inputs: dict[Any, Array]) -> Values:
        values = {**constants, **inputs}
        for group in groups:
            values.update(group.build(values))
        return {name: contiguous(values[name]) for name in gives}

    return Tape(build, {name: spec for name, spec in outside_reads(groups).items() if name not in constants})


def outside_reads(groups: Sequence[Group]) -> dict[Any, Spec]:
    """The values that groups read and do not write."""
    links = [link for group in groups for link in group.links]
    written = {name for link in links for name in link.named(link.call.outputs)}
    read = {name: spec for link in links for name, spec in scatter(link.reads, link.call.inputs).items()}
    return {name: spec for name, spec in read.items() if name not in written}


def _weigh(tape: Tape) -> int:
    """Its tables, and enough for its call and its closures to keep the number of tapes to about a thousand."""
    return tape.nbytes + 64 * 1024


def _prepare_alone(call: Call) -> Runner:
    """The runner of a call outside a program."""
    link = Link.of(call)
    group = Group([link], link.named(call.outputs))

    make_tape, ports = partial(record, [group], group.gives, {}), list(call.inputs)
    has_lists = any(isinstance(spec, list) for spec in (*call.inputs.values(), *call.outputs.values()))

    def run(inputs: Mapping[str, Any]) -> dict[str, Any]:
        tape = _tapes.get(call, make_tape, _weigh)
        if has_lists:
            return gather(link.writes, tape([contiguous(array) for port in ports for array in each(inputs[port])]))
        return tape([contiguous(inputs[port]) for port in ports])

    return run


class _Builder(NamedTuple):
    build: Build
    takes_followers: Callable[[Call], bool]
    unless: Callable[[Call, Mapping[str, Any]], bool] | None


_BUILDERS: dict[Operator, _Builder] = {}


def group_kernel(
    *operators: Operator,
    takes_followers: Callable[[Call], bool] = lambda call: True,
    unless: Callable[[Call, Mapping[str, Any]], bool] | None = None,
    **options: Any,
) -> Callable[[Build], Build]:
    """Register the `Build` of groups that begin with one of these operators. `options` are those of a `Kernel`.

    `unless` looks at a call's data for what the kernel would get wrong, and leaves that to the reference.
    """

    def prepare(call: Call) -> Runner:
        run = _prepare_alone(call)
        return (
            run
            if unless is None
            else lambda inputs: run_reference(call, inputs) if unless(call, inputs) else run(inputs)
        )

    def register(build: Build) -> Build:
        _BUILDERS.update(dict.fromkeys(operators, _Builder(build, takes_followers, unless)))
        JIT.kernel(*operators, **options)(prepare)
        return build

    return register


def call_kernel(*operators: Operator, **options: Any) -> Callable[[Callable[[Call, Any], Mapping[str, Any]]], None]:
    """As `group_kernel`, for a kernel that needs to know nothing beyond its own call and that call's inputs."""

    def register(build: Callable[[Call, Any], Mapping[str, Any]]) -> None:
        @group_kernel(*operators, takes_followers=lambda call: False, **options)
        def _(group: Group, values: Values) -> Values:
            outputs = build(group.call, group.inputs(values))
            return group.links[0].named({port: outputs[port] for port in group.call.outputs})

    return register


def can_record(call: Call) -> bool:
    """Whether a call can share a tape with others."""
    builder = _BUILDERS.get(call.operator)
    is_plain = not any(spec.format for spec in call.tensors)
    return builder is not None and builder.unless is None and is_plain and JIT.refusal(call, auto=False) is None


def takes_followers(call: Call) -> bool:
    return can_record(call) and _BUILDERS[call.operator].takes_followers(call)


def is_elementwise(call: Call) -> bool:
    return call.operator in FORMULAS and can_record(call)
