"""Chains of elementwise calls, as one expression over vectors. A single call is a chain of one."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from tensorpost_tensors.dims import Spec, sizes
from tensorpost_tensors.dtypes import Array, DType

from ..core.binding import Call, each
from ..core.declaration import Rule
from ..core.wiring import Link
from ..operators.arithmetic import scalar_operand
from ..operators.norm import batch_norm, channel_axis
from .casts import cast, widen
from .formulas import FORMULAS, MOVES_BITS
from .ir import Value


class Source(NamedTuple):
    """Where a step finds a value: among the operands, or among the results of earlier steps."""

    is_step: bool
    number: int


class Step(NamedTuple):
    """`arguments` are the formula's, in order: each a `Source`, a tuple of them, None, or a flag."""

    formula: Rule
    arguments: tuple[Hashable, ...]
    dtype: DType
    widens: bool = True


class Expression(NamedTuple):
    """It holds no sizes and no numbers, so calls that differ only in those share their compiled code."""

    steps: tuple[Step, ...]
    results: tuple[Source, ...]

    def evaluate(self, operands: Sequence[Value]) -> list[Value]:
        """Each step's result is rounded to its dtype, so fusing changes no bit."""
        computed: list[Value] = []

        def fetch(argument: Any, widens: bool) -> Any:
            if isinstance(argument, Source):
                value = (computed if argument.is_step else operands)[argument.number]
                return widen(value) if widens else value
            return [fetch(item, widens) for item in argument] if isinstance(argument, tuple) else argument

        for step in self.steps:
            result = step.formula.function(*(fetch(argument, step.widens) for argument in step.arguments))
            computed.append(cast(result, step.dtype))
        return [fetch(source, False) for source in self.results]


class Operand(NamedTuple):
    """An array that an expression reads, and the shape that it broadcasts from."""

    array: Array
    shape: tuple[int, ...]


class Chain:
    """Gathers calls into an expression. Values are known by name, and any that no step has made is an operand."""

    def __init__(self, values: Mapping[Any, Array]) -> None:
        self._values = values
        self.operands: list[Operand] = []
        self._steps: list[Step] = []
        self._made: dict[Hashable, Source] = {}
        self._read: dict[Hashable, Source] = {}

    def add_link(self, link: Link) -> None:
        formula, [(name, spec)] = FORMULAS[link.call.operator], link.named(link.call.outputs).items()
        arguments = tuple(self._argument(link.call, link.reads, parameter) for parameter in formula.names)
        self.add_step(Step(formula, arguments, spec.dtype, link.call.operator.name not in MOVES_BITS), name)

    def add_step(self, step: Step, output: Hashable = None) -> Source:
        self._made[output] = Source(True, len(self._steps))
        self._steps.append(step)
        return self._made[output]

    def read(self, name: Any, shape: tuple[int, ...]) -> Source:
        if name in self._made:
            return self._made[name]
        if (name, shape) not in self._read:
            self._read[name, shape] = self.add_operand(Operand(self._values[name], shape))
        return self._read[name, shape]

    def add_operand(self, operand: Operand) -> Source:
        self.operands.append(operand)
        return Source(False, len(self.operands) - 1)

    def expression(self, results: Sequence[Hashable]) -> Expression:
        return Expression(tuple(self._steps), tuple(self._made[name] for name in results))

    def _argument(self, call: Call, names: Mapping[str, Any], parameter: str) -> Hashable:
        if parameter in call.attrs:
            value = call.attrs[parameter]
            if isinstance(value, bool):
                return value
            number = scalar_operand(value, each(next(iter(call.inputs.values())))[0].dtype)
            return self.add_operand(Operand(number, ()))
        spec = call.inputs.get(parameter)
        if isinstance(spec, list):
            return tuple(self.read(name, sizes(spec[0].shape)) for name in names[parameter])
        if spec is None or (spec.size == 0 and call.operator.inputs[parameter].kind == "optional"):
            return None
        return self.read(names[parameter], _broadcast_shape(call, parameter, spec))


def _broadcast_shape(call: Call, parameter: str, spec: Spec) -> tuple[int, ...]:
    if spec.size == 1:
        return ()
    if "block_size" in call.attrs and parameter != "x":
        aligned: tuple[int, ...] = call.attrs["shared"].aligned(sizes(spec.shape), call.inputs["x"].ndim)
        return aligned
    if call.operator is batch_norm and parameter != "x":
        rank: int = call.inputs["x"].ndim
        return sizes(spec.shape) + (1,) * (rank - 1 - channel_axis(call.attrs["data_layout"], rank))
    return sizes(spec.shape)
