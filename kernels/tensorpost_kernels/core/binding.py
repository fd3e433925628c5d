"""Binding a call to its operator: names, defaults, dtypes and shapes. No data is needed."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import Dim, Spec, check_shape
from tensorpost_tensors.dtypes import HALVES, INTEGERS, NARROW, DType
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.literals import BARE_DTYPES, Bare
from tensorpost_tensors.values import Tensor, spec_of

from .. import formats
from .declaration import Derived, OneOf, Operator, Port
from .shapes import broadcast

T = TypeVar("T")


class Operand(NamedTuple):
    """What binding needs to know of an input. If it is `bare`, the spec's dtype only says how its numbers look.

    Bare numbers may be `beyond` a 16-bit float. Arithmetic then takes them as float32, since its result may well fit.
    """

    spec: Spec
    bare: bool = False
    beyond: tuple[DType, ...] = ()

    @classmethod
    def of(cls, tensor: Tensor | Bare | Spec) -> "Operand":
        return cls(tensor.spec, True, tensor.beyond) if isinstance(tensor, Bare) else cls(spec_of(tensor))

    @classmethod
    def kept_wide(cls, spec: Spec) -> "Operand":
        """For binding a call again, where bare numbers have already become float32 beside a 16-bit input."""
        return cls(spec, True, HALVES)


def each(value: T | list[T]) -> list[T]:
    """The tensors of an input or output, whether it is a list or not."""
    return value if isinstance(value, list) else [value]


def _flat(values: list[Any]) -> list[Spec]:
    return [spec for value in values for spec in each(value)]


@dataclass(eq=False)
class Call:
    """A valid call without its data.

    `inputs` has the `Spec` of each input given (a list of them for a list input), `outputs` has that of each output
    wanted, and `attrs` has every attribute and group of attributes.
    """

    operator: Operator
    inputs: dict[str, Any]
    attrs: dict[str, Any]
    outputs: dict[str, Any]
    work: Dim

    def __post_init__(self) -> None:
        self.results: list[Spec] = [*self.outputs.values()]
        """Every wanted output."""
        self.tensors: list[Spec] = [*self.inputs.values(), *self.results]
        """Every input and wanted output."""
        if list in map(type, self.tensors):
            self.results, self.tensors = _flat(self.results), _flat(self.tensors)

    @cached
    def dtypes(self) -> dict[str, DType]:
        """That of each input and wanted output, for a rule that is given only widened values."""
        return {name: spec.dtype for name, value in (self.outputs | self.inputs).items() for spec in each(value)}

    @cached
    def mixes_widths(self) -> bool:
        """Whether a bare number has stayed float32 beside a 16-bit input whose dtype it should share."""
        ports = self.operator.inputs
        shared = [(ports[name].dtype, self.dtypes[name]) for name in self.inputs]
        return self.operator.is_arithmetic and len(set(shared)) > len(dict(shared))

    @cached
    def is_void(self) -> bool:
        """Whether it has no element to give, and no index to check."""
        indices = [spec for spec in self.tensors if spec.dtype in INTEGERS]
        return not any(spec.size for spec in (*self.results, *indices))

    def arguments(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """What the reference and the rules choose their arguments from."""
        return {"dtypes": self.dtypes, **self.operator.no_inputs, **inputs, **self.attrs}


def bind(
    operator: Operator,
    operands: Mapping[str, Operand | list[Operand]],
    attrs: object,
    outputs: object = None,
    *,
    names: bool = False,
) -> Call:
    """Check a call and infer its outputs. `operands` are keyed by proper names. With `names`, a `dim` may be one."""
    try:
        given = operator.attribute_names.rekey(attrs, "attrs")
        values = {name: attribute.read(given, names=names) for name, attribute in operator.attributes.items()}
        values = operator.with_groups(values)
        inputs = _bind_inputs(operator, operands, values)
        produced = _infer_outputs(operator, inputs, values)
        if operator.is_arithmetic:
            inputs |= {
                name: inputs[name]._replace(dtype="float32")
                for name, operand in operands.items()
                if isinstance(operand, Operand) and inputs[name].dtype in operand.beyond
            }
        wanted = _wanted(operator, produced, outputs)
    except InvalidRequest as error:
        if operator.name in error.detail.replace(".", " ").split():
            raise
        raise InvalidRequest(f"{operator.name}: {error.detail}", error.field, code=error.code) from None
    return with_work(operator, inputs, values, wanted)


def with_work(operator: Operator, inputs: dict[str, Any], attrs: dict[str, Any], outputs: dict[str, Any]) -> Call:
    """The call, whose work is what the operator's rule says, and one for each element that it reads or writes."""
    call = Call(operator, inputs, attrs, outputs, 0)
    for spec in call.tensors:
        call.work += math.prod(spec.shape)
    if operator.work_rule:
        call.work += operator.work_rule(
            {**operator.no_inputs, **dict.fromkeys(operator.outputs), **outputs, **inputs, **attrs}
        )
    return call


def signatures(operator: Operator, *, narrow: bool = False) -> list[dict[str, Any]]:
    """The legal combinations of dtypes, with the attributes that decide any of them.

    Those with a narrow dtype are left out, unless `narrow` asks for them or the operator has no others.
    """
    ports = [*operator.inputs.values(), *operator.outputs.values()]
    variables = list(dict.fromkeys(port.dtype for port in operator.inputs.values() if isinstance(port.dtype, OneOf)))
    read = {name for port in ports if isinstance(port.dtype, Derived) for name in port.dtype.rule.names}
    deciding = {
        name: (None,) * (attribute.default is None) + attribute.choices
        for name, attribute in operator.attributes.items()
        if name in read
    }
    tied = [variable for variable in variables if not variable.free]
    found: list[dict[str, Any]] = []
    for turn, dtypes in enumerate(itertools.product(*(variable.dtypes for variable in tied))):
        chosen = {variable: variable.dtypes[turn % len(variable.dtypes)] for variable in variables}
        chosen |= zip(tied, dtypes, strict=True)
        for attrs in _combinations(deciding):
            known = {name: chosen.get(port.dtype) for name, port in operator.inputs.items()} | attrs  # type: ignore[arg-type]
            for inputs in _combinations(
                {name: _allowed(port, chosen, known) for name, port in operator.inputs.items()}
            ):
                results = {name: _allowed(port, chosen, inputs | attrs)[0] for name, port in operator.outputs.items()}
                set_attrs = {name: value for name, value in attrs.items() if value is not None}
                found.append({"inputs": inputs, "attrs": set_attrs, "outputs": results})
    usual = [entry for entry in found if not any(dtype in NARROW for side in entry.values() for dtype in side.values())]
    return found if narrow else usual or found


def _combinations(options: Mapping[str, tuple[Any, ...]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(options, values, strict=True)) for values in itertools.product(*options.values()))


def _allowed(port: Port, chosen: Mapping[OneOf, DType], known: Mapping[str, Any]) -> tuple[DType, ...]:
    if isinstance(port.dtype, Derived):
        return port.dtype.dtypes(known)
    return (chosen[port.dtype],) if port.dtype in chosen else port.dtype.dtypes


def _bind_inputs(
    operator: Operator, operands: Mapping[str, Operand | list[Operand]], attrs: Mapping[str, Any]
) -> dict[str, Any]:
    groups: dict[OneOf | str, dict[str, Operand]] = {}  # the inputs that share a dtype, by field
    for name, port in operator.inputs.items():
        if name in operands and each(operands[name]):
            group = groups.setdefault(port.dtype if isinstance(port.dtype, OneOf) else name, {})
            for index, operand in enumerate(each(operands[name])):
                group[f"{name}[{index}]" if port.kind == "list" else name] = operand
        elif port.kind != "optional":
            needed = "a list of one or more tensors" if port.kind == "list" else "required"
            detail = f"input {name!r} is {needed}, but none came. The inputs are: {', '.join(operator.inputs)}."
            raise InvalidRequest(detail, f"inputs.{name}", code="missing_input")

    chosen = {key: _shared_dtype(group, key.dtypes) for key, group in groups.items() if isinstance(key, OneOf)}
    dtypes = {name: chosen.get(port.dtype) for name, port in operator.inputs.items()}  # type: ignore[arg-type]
    inputs: dict[str, Any] = {}
    for name, port in operator.inputs.items():
        if name not in operands:
            continue
        dtype = dtypes[name] or _shared_dtype(groups[name], _allowed(port, chosen, dtypes | dict(attrs)), tied=True)
        specs = [
            formats.check(operand.spec._replace(dtype=dtype), f"inputs.{name}") for operand in each(operands[name])
        ]
        inputs[name] = specs if port.kind == "list" else specs[0]
    return inputs


def _shared_dtype(group: Mapping[str, Operand], allowed: tuple[DType, ...], *, tied: bool = False) -> DType:
    """The dtype of inputs that must share one. Bare numbers follow a typed input, or else how they are written."""
    typed = {name: operand.spec.dtype for name, operand in group.items() if not operand.bare}
    if not typed:
        widest = max(BARE_DTYPES.index(operand.spec.dtype) for operand in group.values())
        candidates = BARE_DTYPES[widest:] + BARE_DTYPES[:widest][::-1]
        if tied:  # they take the first dtype, unless that would lose a number, or make true and false another mask
            is_lost = any(allowed[0] in operand.beyond for operand in group.values())
            candidates = ("float32",) if is_lost else () if widest else ("bool",)
        return next((dtype for dtype in candidates if dtype in allowed), allowed[0])
    first, shared = next(iter(typed.items()))
    for name, dtype in typed.items():
        if dtype not in allowed:
            detail = f"{name} is {dtype}, but must be {' or '.join(allowed)}. Cast it first."
        elif dtype != shared:
            detail = f"{name} is {dtype} and {first} is {shared}, but they must share a dtype. Cast one of them."
        else:
            continue
        raise InvalidRequest(detail, f"inputs.{name}", code="invalid_dtype")
    return shared


def _infer_outputs(operator: Operator, inputs: dict[str, Any], attrs: dict[str, Any]) -> dict[str, Any]:
    absent = operator.no_inputs
    if operator.shape_rule:
        shapes = operator.shape_rule(absent | inputs | attrs)
    else:
        shapes = broadcast({name: spec.shape for name, spec in inputs.items()})
    if not isinstance(shapes, Mapping):
        shapes = dict.fromkeys(operator.outputs, shapes)
    dtypes = {name: each(value)[0].dtype for name, value in inputs.items()}
    chosen = {port.dtype: dtypes[name] for name, port in operator.inputs.items() if name in dtypes}
    outputs: dict[str, Any] = {}
    for name, port in operator.outputs.items():
        if name in shapes:
            dtype = _allowed(port, chosen, absent | dtypes | attrs)[0]  # type: ignore[arg-type]
            specs = [Spec(dtype, check_shape(tuple(shape), f"outputs.{name}")) for shape in each(shapes[name])]
            if key := operator.format_attribute:
                specs = [formats.check(spec._replace(format=attrs[key]), "attrs") for spec in specs]
            outputs[name] = specs if port.kind == "list" else specs[0]
    return outputs


def read_output_names(outputs: object) -> list[Any]:
    """The `outputs` of a request, as a list."""
    listed = [outputs] if isinstance(outputs, str) else outputs
    if not isinstance(listed, list | tuple) or not listed or not all(isinstance(name, str) for name in listed):
        detail = f"expected a list of one or more output names, but got {quote(outputs)}. Leave it out to get all."
        raise InvalidRequest(detail, "outputs")
    return list(listed)


def _wanted(operator: Operator, produced: dict[str, Any], outputs: object) -> dict[str, Any]:
    if outputs is None:
        return produced
    wanted: dict[str, Any] = {}
    for spelling in read_output_names(outputs):
        name = operator.output_names.match(spelling, "outputs")
        if name in wanted:
            raise InvalidRequest(f"output {name!r} is named twice. Keep one.", "outputs", code="repeated_name")
        if name not in produced:
            detail = f"with these attributes there is no output {name!r}, only: {', '.join(produced)}."
            raise InvalidRequest(detail, "outputs")
        wanted[name] = produced[name]
    return wanted
