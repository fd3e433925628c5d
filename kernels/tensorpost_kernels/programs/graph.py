"""Reading a program's document, and checking all that can be checked without sizes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from tensorpost_tensors.dims import MAX_LIST_LENGTH, Spec, Symbol, read_shape
from tensorpost_tensors.dtypes import DType, read_dtype
from tensorpost_tensors.errors import InvalidRequest, TensorpostError, TooLarge, quote
from tensorpost_tensors.literals import Bare
from tensorpost_tensors.names import Names, as_map, subfield, suggest
from tensorpost_tensors.values import Formatted, Tensor, read_tensor, spec_of

from .. import formats
from ..core.binding import Call, Operand, bind, each, read_output_names
from ..core.declaration import Operator, Port
from ..core.registry import find_operator, lasting_name
from ..core.wiring import gather, scatter
from ..dispatch.calls import operand_of
from ..formats import sparse

MAX_NODES = 20_000

_PROGRAM_KEYS = Names("key of a program", ["placeholders", "constants", "nodes", "outputs"])
_NODE_KEYS = Names("key of a node", ["op", "inputs", "attrs", "outputs"])
_PLACEHOLDER_KEYS = Names("key of a placeholder", ["dtype", "shape"])

Wiring = dict[str, Any]
"""For each input or output of an operator, the name of a value: a list of names for a list."""


@contextmanager
def at_node(index: int) -> Iterator[None]:
    """Makes an error name the node that it comes from."""
    try:
        yield
    except TensorpostError as error:
        located = error.within(f"nodes[{index}]")
        if error.field and error.detail.startswith(f"{error.field}: "):
            located.detail = error.detail.removeprefix(f"{error.field}: ")
        raise located from None


@dataclass(frozen=True, eq=False)
class Node:
    """`attrs` are as given, under their proper names. `dimensions` are the names that stand in them for sizes."""

    index: int
    operator: Operator
    inputs: Wiring
    attrs: Mapping[str, Any]
    outputs: Wiring
    dimensions: frozenset[str]

    @property
    def reads(self) -> list[str]:
        return [name for names in self.inputs.values() for name in each(names)]

    @property
    def writes(self) -> list[str]:
        return [name for names in self.outputs.values() for name in each(names)]

    def attrs_for(self, sizes: Mapping[str, int]) -> Mapping[str, Any]:
        """The attributes, with the dimensions whose sizes are known filled in."""
        attrs = dict(self.attrs)
        for key, value in self.attrs.items():
            if self.dimensions and self.operator.attributes[key].type == "dim[]":
                entries = value if isinstance(value, list | tuple) else [value]
                attrs[key] = [sizes.get(entry, entry) if isinstance(entry, str) else entry for entry in entries]
        return attrs


def needed_nodes(
    nodes: Sequence[Node], wanted: Iterable[str], given: Iterable[str] = ()
) -> tuple[list[Node], set[str]]:
    """The nodes that lead to the values `wanted` from those `given`, and all values that these read or give."""
    needed, have, kept = set(wanted), set(given), []
    for node in reversed(nodes):
        if any(name in needed and name not in have for name in node.writes):
            kept.append(node)
            needed.update(node.reads)
    return kept[::-1], needed


class Graph:
    """A checked program. `specs` describes every value, with names for the dimensions that are not known yet."""

    def __init__(self, document: object) -> None:
        keys = _PROGRAM_KEYS.rekey(document)
        given = as_map(keys.get("placeholders"), "placeholders")
        self.placeholders = {
            name: _read_placeholder(spec, subfield("placeholders", name)) for name, spec in given.items()
        }
        self.dimensions = {
            dim.name for spec in self.placeholders.values() for dim in spec.shape if isinstance(dim, Symbol)
        }
        self.specs = dict(self.placeholders)
        self.constants: dict[str, Tensor] = {}
        self._bare: dict[str, Bare] = {}
        self._typed_names: dict[tuple[str, DType], str] = {}
        self._writers = dict.fromkeys(self.placeholders, "a placeholder")
        for name, value in as_map(keys.get("constants"), "constants").items():
            self._add_constant(name, value, subfield("constants", name))

        documents = keys.get("nodes", [])
        if not isinstance(documents, list | tuple):
            raise InvalidRequest(f"expected a list of nodes, but got {quote(documents)}.", "nodes")
        if len(documents) > MAX_NODES:
            raise TooLarge(f"the program has {len(documents)} nodes, but may have at most {MAX_NODES}.", "nodes")
        self.nodes = [self._read_node(index, node) for index, node in enumerate(documents)]
        self.outputs: list[str] = list(dict.fromkeys(self._read_outputs(keys.get("outputs"))))
        for name in self.outputs:
            if name in self._bare:
                self._typed(name, self._bare[name].written_as)
        for node in self.nodes:
            with at_node(node.index):
                self._infer(node)

    def _add_constant(self, name: str, value: object, field: str) -> None:
        self._claim(name, "a constant", field)
        tensor: Any = read_tensor(value, field)
        spec = formats.check(operand_of(tensor, field).spec, field)
        if isinstance(tensor, Bare):
            self._bare[name] = tensor
            return
        if isinstance(tensor, Formatted) and formats.is_sparse(tensor.format):
            sparse.positions(tensor, field)  # only checked, as it might not fit once it is dense
        elif isinstance(tensor, Formatted):
            tensor, spec = formats.to_plain(tensor, field), spec._replace(format=None)
        self.constants[name], self.specs[name] = tensor, spec

    def _claim(self, name: str, writer: str, field: str) -> None:
        if name in self._writers:
            detail = (
                f"the value {quote(name)} is already {self._writers[name]}. Each has one writer: give it a new name."
            )
            raise InvalidRequest(detail, field, code="repeated_name")
        self._writers[name] = writer

    def _require_written(self, name: str, field: str) -> None:
        if name not in self._writers:
            hint = suggest(name, list(self._writers)[-200:])
            detail = f"no placeholder, constant or earlier node gives the value {quote(name)}. {hint}"
            raise InvalidRequest(detail.strip(), field, code="unknown_name")

    def _read_node(self, index: int, document: object) -> Node:
        with at_node(index):
            keys = _NODE_KEYS.rekey(document)
            if not isinstance(keys.get("op"), str):
                raise InvalidRequest(f"a node needs an operator's name, but got {quote(keys.get('op'))}.", "op")
            try:
                operator = find_operator(keys["op"])
            except TensorpostError as error:
                raise error.within("op") from None
            inputs = _read_wiring(operator.inputs, operator.input_names, keys.get("inputs"), "inputs")
            outputs = _read_wiring(operator.outputs, operator.output_names, keys.get("outputs"), "outputs")
            if not outputs:
                example = f'{{"{next(iter(operator.outputs))}": "y"}}'
                raise InvalidRequest(f"a node must name at least one of its outputs, as in {example}.", "outputs")
            for port, names in inputs.items():
                for name in each(names):
                    self._require_written(name, f"inputs.{port}")
            for port, names in outputs.items():
                for name in each(names):
                    self._claim(name, f"written by nodes[{index}]", f"outputs.{port}")
            attrs = dict(operator.attribute_names.rekey(keys.get("attrs"), "attrs"))
            return Node(index, operator, inputs, attrs, outputs, frozenset(self._named_dimensions(operator, attrs)))

    def _named_dimensions(self, operator: Operator, attrs: dict[str, Any]) -> Iterator[str]:
        """Also puts each attribute in its plainest form, which no caller can change afterwards."""
        for key in attrs:
            value = operator.attributes[key].read(attrs, names=True)
            if isinstance(value, tuple):
                value = [entry.name if isinstance(entry, Symbol) else entry for entry in value]
            attrs[key] = value
            for name in value if operator.attributes[key].type == "dim[]" and value else ():
                if isinstance(name, str):
                    if name not in self.dimensions:
                        detail = f"no placeholder has a dimension named {quote(name)}. "
                        raise InvalidRequest(detail + suggest(name, filter(None, self.dimensions)), f"attrs.{key}")
                    yield name

    def _read_outputs(self, outputs: object) -> list[str]:
        if outputs is None or outputs == []:
            raise InvalidRequest('a program must list the values that it gives, as in "outputs": ["y"].', "outputs")
        names = read_output_names(outputs)
        for name in names:
            self._require_written(name, "outputs")
        return names

    def _infer(self, node: Node) -> None:
        operands = {
            name: Operand(self._bare[name].spec, bare=True) if name in self._bare else Operand(self.specs[name])
            for name in node.reads
        }
        call = bind(node.operator, gather(node.inputs, operands), node.attrs, list(node.outputs), names=True)
        self.specs |= scatter(node.outputs, call.outputs)
        self._type_bare_constants(node, call)

    def _type_bare_constants(self, node: Node, call: Call) -> None:
        for port, names in node.inputs.items():
            pairs = zip(each(names), each(call.inputs[port]), strict=True)
            typed = [self._typed(name, spec.dtype) if name in self._bare else name for name, spec in pairs]
            node.inputs[port] = typed if isinstance(names, list) else typed[0]

    def _typed(self, name: str, dtype: DType) -> str:
        """The name of a bare constant's array in one dtype. Nodes may read it in several, and each gets its own."""
        if (name, dtype) not in self._typed_names:
            typed = name
            while typed in self.constants or (typed != name and typed in self._writers):
                typed += f":{dtype}"
            self._typed_names[name, dtype] = typed
            self.constants[typed] = self._bare[name].to_array(dtype, subfield("constants", name))
            self.specs[typed] = spec_of(self.constants[typed])
        return self._typed_names[name, dtype]

    def document(self) -> dict[str, Any]:
        """The same program in proper spellings, with every constant typed."""
        return {
            "placeholders": {name: spec.document() for name, spec in self.placeholders.items()},
            "constants": dict(self.constants),
            "nodes": [
                {"op": lasting_name(node.operator), "inputs": node.inputs, "attrs": node.attrs, "outputs": node.outputs}
                for node in self.nodes
            ],
            "outputs": self.outputs,
        }


def _read_placeholder(document: object, field: str) -> Spec:
    keys = _PLACEHOLDER_KEYS.rekey(document, field)
    for key in _PLACEHOLDER_KEYS.names:
        if key not in keys:
            example = '{"dtype": "float32", "shape": ["batch", 3]}'
            raise InvalidRequest(f"a placeholder needs a {key}, as in {example}.", f"{field}.{key}")
    return Spec(read_dtype(keys["dtype"], f"{field}.dtype"), read_shape(keys["shape"], f"{field}.shape", names=True))


def _read_wiring(ports: Mapping[str, Port], names: Names, document: object, field: str) -> Wiring:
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
    return wiring
