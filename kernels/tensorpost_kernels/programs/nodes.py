"""One node of a program: reading it, and binding it once more is known."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import MAX_LIST_LENGTH
from tensorpost_tensors.dtypes import Array, widen
from tensorpost_tensors.errors import InvalidRequest, TensorpostError, quote
from tensorpost_tensors.names import Names

from ..core.attributes import Attribute
from ..core.binding import Call, Operand, bind
from ..core.declaration import Operator, Port
from ..core.registry import find_operator, lasting_name
from ..core.wiring import Wires, Wiring

_KEYS = Names("key of a node", ["op", "inputs", "attrs", "outputs", "name", "when"])
_FED_KEYS = Names("key of an attribute that a value feeds", ["value"])
_LONGEST_NAME = 1000


@dataclass(frozen=True, eq=False)
class Node(Wires):
    """`attrs` are those given in the document, and `dimensions` the names that stand in them for sizes.

    `fed` has the value that each further attribute comes from. With `when`, it runs only if that value is true.
    """

    operator: Operator
    attrs: Mapping[str, Any]
    dimensions: tuple[str, ...]
    fed: dict[str, str]
    when: str | None
    wide: list[str] = field(default_factory=list)
    """The inputs that are numbers which stay float32 beside 16-bit ones. Checking the node fills this in."""

    @property
    def deciders(self) -> list[str]:
        """The values whose data must be known before it can be bound."""
        return [*self.fed.values(), *([] if self.when is None else [self.when])]

    @property
    def needs(self) -> list[str]:
        return self.reads + self.deciders

    def changing_attrs(self, sizes: Mapping[str, int], fed: Mapping[str, Array]) -> dict[str, Any]:
        """The attributes that name dimensions, with the sizes filled in, and those for which `fed` has the data."""
        attrs = {key: as_attribute(array, self.operator.attributes[key]) for key, array in fed.items()}
        for key in self._sized:
            value = self.attrs[key]
            attrs[key] = [sizes.get(each, each) for each in value] if type(value) is list else sizes[value]
        return attrs

    @cached
    def _sized(self) -> list[str]:
        return [key for key in self.attrs if dimensions_in(self.operator, self.attrs, key)]

    def bind(self, inputs: Mapping[str, Any], changing: Mapping[str, Any]) -> Call:
        """Its call, for a spec or a list of them at each input."""
        operands = {
            port: list(map(Operand, spec)) if type(spec) is list else Operand(spec) for port, spec in inputs.items()
        } | {port: Operand.kept_wide(inputs[port]) for port in self.wide}
        return bind(self.operator, operands, {**self.attrs, **changing}, list(self.outputs))

    def document(self) -> dict[str, Any]:
        attrs = {**self.attrs, **{key: {"value": name} for key, name in self.fed.items()}}
        document = {"op": lasting_name(self.operator), "inputs": self.inputs, "attrs": attrs, "outputs": self.outputs}
        return document | {key: text for key, text in (("name", self.name), ("when", self.when)) if text is not None}


def as_attribute(array: Array, attribute: Attribute) -> object:
    entries = widen(array).reshape(-1).tolist()
    return entries[0] if len(entries) == 1 and not attribute.type.endswith("[]") else entries


def is_true(flag: Array | None) -> bool:
    """Whether a node with this `when` runs. A flag is absent if its own node did not run."""
    if flag is not None and (flag.dtype != bool or flag.size != 1):
        detail = f"this value must be one bool, but is {flag.dtype} {list(flag.shape)}."
        raise InvalidRequest(detail, "when", code="invalid_shape")
    return flag is not None and bool(flag.item())


def needed_nodes(
    nodes: Sequence[Node], wanted: Iterable[str], given: Container[str] = ()
) -> tuple[list[Node], set[str]]:
    """The nodes that lead to the values `wanted` from those `given`, and all values that these need or give."""
    needed, kept = set(wanted), []
    for node in reversed(nodes):
        if any(name in needed and name not in given for name in node.writes):
            kept.append(node)
            needed.update(node.needs)
    return kept[::-1], needed


def name_of(document: object) -> str | None:
    """For an error's sake, before the node is read."""
    name = document.get("name") if isinstance(document, Mapping) else None
    return name if isinstance(name, str) else None


def read_node(index: int, document: object) -> Node:
    keys = _KEYS.rekey(document)
    if not isinstance(keys.get("op"), str):
        raise InvalidRequest(f"a node needs an operator's name, but got {quote(keys.get('op'))}.", "op")
    try:
        operator = find_operator(keys["op"])
    except TensorpostError as error:
        raise error.within("op") from None
    name, when = keys.get("name"), keys.get("when")
    if name is not None and (not isinstance(name, str) or len(name) > _LONGEST_NAME):
        raise InvalidRequest(f"a name is a text of up to {_LONGEST_NAME} characters, but got {quote(name)}.", "name")
    inputs = _read_wiring(operator.inputs, operator.input_names, keys.get("inputs"), "inputs")
    outputs = _read_wiring(operator.outputs, operator.output_names, keys.get("outputs"), "outputs")
    if not outputs:
        example = f'{{"{next(iter(operator.outputs))}": "y"}}'
        raise InvalidRequest(f"a node must name at least one of its outputs, as in {example}.", "outputs")
    given = operator.attribute_names.rekey(keys.get("attrs"), "attrs")
    fed = {
        key: _read_name(_FED_KEYS.rekey(value, f"attrs.{key}").get("value"), f"attrs.{key}.value")
        for key, value in given.items()
        if isinstance(value, Mapping)
    }
    attrs = {key: _plainest(operator.attributes[key].read(given, names=True)) for key in given if key not in fed}
    dimensions = tuple(dict.fromkeys(name for key in attrs for name in dimensions_in(operator, attrs, key)))
    when = None if when is None else _read_name(when, "when")
    return Node(index, name, inputs, outputs, operator, attrs, dimensions, fed, when)


def dimensions_in(operator: Operator, attrs: Mapping[str, Any], key: str) -> list[str]:
    entries = attrs[key] if isinstance(attrs[key], list) else [attrs[key]]
    return [entry for entry in entries if isinstance(entry, str) and operator.attributes[key].type.startswith("dim")]


def _plainest(value: Any) -> Any:
    """An attribute in a form that can be stored, and that no caller can change afterwards."""
    return list(map(_plainest, value)) if isinstance(value, tuple) else getattr(value, "name", value)


def _read_name(value: object, field: str) -> str:
    if not isinstance(value, str):
        raise InvalidRequest(f"expected the name of a value, but got {quote(value)}.", field)
    return value


def _read_wiring(ports: Mapping[str, Port], names: Names, document: object, field: str) -> Wiring:
    """In the order of the operator's ports, which is that of a bound call."""
    wiring: Wiring = {}
    for port, value in names.rekey(document, field).items():
        if value is None and ports[port].kind == "optional":
            continue
        is_list = ports[port].kind == "list"
        listed = list(value) if is_list and isinstance(value, list | tuple) else [value]
        if not all(isinstance(name, str) for name in listed) or len(listed) > MAX_LIST_LENGTH:
            wanted = f"a list of up to {MAX_LIST_LENGTH} value names" if is_list else "the name of a value"
            detail = f"expected {wanted}, but got {quote(value)}. Numbers and tensors go under constants."
            raise InvalidRequest(detail, f"{field}.{port}")
        wiring[port] = listed if is_list else value
    return {port: wiring[port] for port in ports if port in wiring}
