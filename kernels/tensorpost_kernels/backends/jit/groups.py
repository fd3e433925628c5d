"""Calls that run as one kernel: a chain of elementwise calls, perhaps behind a convolution or a product.

A call outside a program is a group of one, so both take the same path.
"""

from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from tensorpost_tensors.dims import Spec, size

from ...binding import Call, each
from ...declaration import Operator
from ..base import Backend, Runner
from .backend import JIT
from .formulas import FORMULAS

MAX_FUSED_KERNELS = 512
"""Compiled code is never unloaded. Past this many different groups, further ones run unfused."""

T = TypeVar("T")

_compiled_groups: set[Hashable] = set()


class Link(NamedTuple):
    """A call, the names of the values that its inputs read, and the values that it writes."""

    call: Call
    reads: Mapping[str, Any]
    writes: Mapping[Any, Spec]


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

    @classmethod
    def of(cls, call: Call) -> "Group":
        reads = {
            name: [(name, index) for index in range(len(spec))] if isinstance(spec, list) else name
            for name, spec in call.inputs.items()
        }
        return cls([Link(call, reads, call.outputs)], call.outputs)

    @property
    def call(self) -> Call:
        return self.links[0].call

    @property
    def in_program(self) -> bool:
        return self.constants is not None

    def name(self, port: str) -> Any:
        """The value that an input of the first call reads."""
        return self.links[0].reads[port]

    def is_constant(self, port: str) -> bool:
        return self.constants is not None and self.name(port) in self.constants.names

    def derive(self, port: str, purpose: Hashable, make: Callable[[], T]) -> T:
        """Something made from an input of the first call. It is made only once if that input is a constant."""
        if self.constants is None or not self.is_constant(port):
            return make()
        if (key := (self.name(port), purpose)) not in self.constants.derived:
            self.constants.derived[key] = make()
        made: T = self.constants.derived[key]
        return made

    def prepare(self) -> Runner:
        return _LEADERS[self.call.operator].prepare(self)

    def scratch_bytes(self) -> int:
        """The first kernel's own, and room for a copy of each operand that has to be laid out anew."""
        operands = [spec for link in self.links for specs in link.call.inputs.values() for spec in each(specs)]
        count = size(next(iter(self.gives.values())).size)
        copies = (
            sum(size(spec.nbytes) for spec in operands) if is_elementwise(self.call) else 8 * count * len(self.links)
        )
        return JIT.kernels[self.call.operator].scratch(self.call) + copies

    def may_be_compiled(self) -> bool:
        """Whether this group is within `MAX_FUSED_KERNELS`. If it is, it now counts toward them."""
        numbers: dict[Any, int] = {}
        pattern: list[Hashable] = []
        for call, reads, writes in self.links:
            names = [name for port in call.inputs for name in each(reads[port])] + list(writes)
            specs = [(spec.dtype, *[dim == 1 for dim in spec.shape]) for spec in call.tensors]
            flags = [value for value in call.attrs.values() if isinstance(value, bool | str)]
            pattern += [call.operator, *[numbers.setdefault(name, len(numbers)) for name in names], *specs, *flags]
        key = (*pattern, *[numbers[name] for name in self.gives])
        if len(_compiled_groups) < MAX_FUSED_KERNELS and all(isinstance(link.call.work, int) for link in self.links):
            _compiled_groups.add(key)
        return key in _compiled_groups or len(_compiled_groups) < MAX_FUSED_KERNELS


class _Leader(NamedTuple):
    prepare: Callable[[Group], Runner]
    takes_followers: Callable[[Call], bool]


_LEADERS: dict[Operator, _Leader] = {}


def group_kernel(
    *operators: Operator, takes_followers: Callable[[Call], bool] = lambda call: True, **options: Any
) -> Callable[[Callable[[Group], Runner]], None]:
    """As `JIT.kernel`, for a function that prepares a group which begins with one of these operators."""

    def register(prepare: Callable[[Group], Runner]) -> None:
        _LEADERS.update(dict.fromkeys(operators, _Leader(prepare, takes_followers)))
        JIT.kernel(*operators, **options)(lambda call: _alone(call, prepare(Group.of(call))))

    return register


def _alone(call: Call, run: Runner) -> Runner:
    lists = [name for name, spec in call.inputs.items() if isinstance(spec, list)]
    if not lists:
        return run
    return lambda inputs: run({(name, at): item for name in lists for at, item in enumerate(inputs[name])} | inputs)  # type: ignore[operator]


def takes(call: Call, backend: Backend) -> bool:
    """Whether a call for which `backend` was chosen should run as a group."""
    return backend is JIT and call.operator in _LEADERS and not any(spec.format for spec in call.tensors)


def takes_followers(call: Call, backend: Backend) -> bool:
    return takes(call, backend) and _LEADERS[call.operator].takes_followers(call)


def is_elementwise(call: Call) -> bool:
    """Whether a call can be a link in a chain. Size does not matter: even a tiny chain is faster fused."""
    return call.operator in FORMULAS and takes(call, JIT) and JIT.refusal(call, auto=False) is None
