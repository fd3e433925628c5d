"""Reading a program's document, and checking all that can be checked without sizes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorpost_tensors.dims import MAX_LIST_LENGTH, Spec, Symbol, read_shape
from tensorpost_tensors.dtypes import HALVES, DType, read_dtype
from tensorpost_tensors.errors import InvalidRequest, TooLarge, quote
from tensorpost_tensors.literals import Bare, halves_beyond
from tensorpost_tensors.names import Names, as_map, subfield, suggest
from tensorpost_tensors.values import Formatted, Tensor, read_tensor, spec_of

from .. import formats
from ..core.binding import Call, Operand, bind, each, read_output_names
from ..core.wiring import at_node, gather, names_in, scatter
from ..dispatch.calls import operand_of
from ..formats import sparse
from ..runtime.jobs import checkpoint
from .nodes import Node, as_attribute, dimensions_in, name_of, read_node

MAX_NODES = 20_000

_PROGRAM_KEYS = Names("key of a program", ["placeholders", "constants", "nodes", "outputs", "hints"])
_SPEC_KEYS = Names("key of a placeholder", ["dtype", "shape"])


class Graph:
    """A checked program. `specs` describes the values, with names for the dimensions that are not known yet.

    A fed attribute or a branch can leave even a rank open. Such a value has no spec, unless one of the `hints` gives
    it, and a node that reads it has no entry in `calls`. All values that follow from any of this are `unsure`.
    """

    def __init__(self, document: object) -> None:
        keys = _PROGRAM_KEYS.rekey(document)
        self.placeholders, self.hints = (_read_specs(keys.get(key), key) for key in ("placeholders", "hints"))
        self.dimensions = {
            dim.name for spec in self.placeholders.values() for dim in spec.shape if isinstance(dim, Symbol)
        }
        self.specs = dict(self.placeholders)
        self.constants: dict[str, Tensor] = {}
        self.calls: dict[Node, Call] = {}
        self.unsure: set[str] = set()
        self.shared: set[str] = set()
        """The values that several branches write."""
        self._bare: dict[str, Bare] = {}
        self._typed_names: dict[tuple[str, DType], str] = {}
        self._writers = dict.fromkeys(self.placeholders, "a placeholder")
        self._open_to_branches: set[str] = set()
        for name, value in as_map(keys.get("constants"), "constants").items():
            self._add_constant(name, value, subfield("constants", name))

        documents = keys.get("nodes", [])
        if not isinstance(documents, list | tuple):
            raise InvalidRequest(f"expected a list of nodes, but got {quote(documents)}.", "nodes")
        if len(documents) > MAX_NODES:
            raise TooLarge(f"the program has {len(documents)} nodes, but may have at most {MAX_NODES}.", "nodes")
        self.nodes = [self._add_node(index, node) for index, node in enumerate(documents)]
        self.outputs: list[str] = list(dict.fromkeys(self._read_outputs(keys.get("outputs"))))
        for name in [*self.outputs, *(name for node in self.nodes for name in node.deciders)]:
            if name in self._bare:
                self._typed(name, self._bare[name].written_as)
        for node in self.nodes:
            checkpoint()
            with at_node(node.index, node.name):
                self._infer(node)

    def has(self, name: str) -> bool:
        return name in self._writers and (name not in self._bare or name in self.constants)

    def _add_constant(self, name: str, value: object, field: str) -> None:
        self._claim(name, "a constant", field)
        tensor: Any = read_tensor(value, field)
        spec = formats.check(operand_of(tensor, field).spec, field)
        if isinstance(tensor, Bare):
            self._bare[name] = tensor
            return
        # A format is only checked here. The plain form takes memory, so it waits for a run, which is admitted first.
        if isinstance(tensor, Formatted) and formats.is_sparse(tensor.format):
            sparse.positions(tensor, field)
        elif isinstance(tensor, Formatted):
            formats.check_dense_data(tensor, field)
            spec = spec._replace(format=None)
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
        self._open_to_branches.discard(name)

    def _add_node(self, index: int, document: object) -> Node:
        with at_node(index, name_of(document)):
            node = read_node(index, document)
            for port, names in node.inputs.items():
                for name in each(names):
                    self._require_written(name, f"inputs.{port}")
            for key, name in node.fed.items():
                self._require_written(name, f"attrs.{key}")
            if node.when is not None:
                self._require_written(node.when, "when")
            for port, names in node.outputs.items():
                for name in each(names):
                    if node.when is not None and name in self._open_to_branches:
                        self._open_to_branches.remove(name)  # so that this node cannot write it twice
                        self.shared.add(name)
                    else:
                        self._claim(name, f"written by nodes[{index}]", f"outputs.{port}")
            self._open_to_branches.update(() if node.when is None else node.writes)
            for key in node.attrs:
                for name in dimensions_in(node.operator, node.attrs, key):
                    if name not in self.dimensions:
                        detail = f"no placeholder has a dimension named {quote(name)}. "
                        raise InvalidRequest(detail + suggest(name, filter(None, self.dimensions)), f"attrs.{key}")
            return node

    def _read_outputs(self, outputs: object) -> list[str]:
        if outputs is None or outputs == []:
            raise InvalidRequest('a program must list the values that it gives, as in "outputs": ["y"].', "outputs")
        names = read_output_names(outputs)
        for name in names:
            self._require_written(name, "outputs")
        return names

    def _infer(self, node: Node) -> None:
        is_unsure = bool(node.deciders) or not self.unsure.isdisjoint(node.reads)
        try:
            call = self._bind(node)
        except InvalidRequest as error:
            # Real sizes may mend a shape, and a branch that is never taken may have any. A dtype stays wrong.
            if not is_unsure or error.code in ("invalid_dtype", "missing_input"):
                raise
            call = None
        specs = scatter(node.outputs, call.outputs) if call else {}
        for name in node.writes:
            spec = specs.get(name)
            if name in self.shared and name in self.unsure:
                spec = _either(self.specs.pop(name, None), spec)
            if spec := spec or self.hints.get(name):
                self.specs[name] = spec
        self.unsure.update(node.writes if is_unsure else ())
        if call:
            self.calls[node] = call
            self._type_bare_constants(node, call)
        elif bare := [name for name in node.reads if name in self._bare]:
            detail = f"the constant {quote(bare[0])} needs a dtype, because this node is checked only in a run."
            raise InvalidRequest(detail, "inputs", code="invalid_dtype")

    def _bind(self, node: Node) -> Call | None:
        if not all(name in self.specs or name in self._bare for name in (*node.reads, *node.fed.values())):
            return None
        attrs = dict(node.attrs)
        for key, name in node.fed.items():
            count, kind = self.specs[name].size, node.operator.attributes[key].type
            if not isinstance(count, int) or count > MAX_LIST_LENGTH:
                return None
            if isinstance(constant := self.constants.get(name), np.ndarray):
                attrs[key] = as_attribute(constant, node.operator.attributes[key])
            elif kind.startswith("dim"):
                attrs[key] = [Symbol() for _ in range(count)] if kind == "dim[]" else Symbol()
            else:
                return None
        operands = {name: self._operand(name, node) for name in node.reads}
        return bind(node.operator, gather(node.inputs, operands), attrs, list(node.outputs), names=True)

    def _operand(self, name: str, node: Node) -> Operand:
        if name in self._bare:
            return Operand.of(self._bare[name])
        constant, halves = self.constants.get(name), self._halves_read_by(node)
        if halves and isinstance(constant, np.ndarray) and constant.dtype == np.float32:
            # This is how a stored program has the numbers that stayed float32.
            numbers = Operand(self.specs[name], True, halves_beyond(constant))
            return numbers if halves.issubset(numbers.beyond) else Operand(self.specs[name])
        return Operand(self.specs[name])

    def _halves_read_by(self, node: Node) -> set[DType]:
        typed = (self.specs[name].dtype for name in node.reads if name not in self._bare)
        return {dtype for dtype in typed if dtype in HALVES} if node.operator.is_arithmetic else set()

    def _type_bare_constants(self, node: Node, call: Call) -> None:
        if self._halves_read_by(node):
            node.wide.extend(
                port for port, spec in call.inputs.items() if type(spec) is Spec and spec.dtype == "float32"
            )
        for port, names in node.inputs.items():
            pairs = zip(each(names), each(call.inputs[port]), strict=True)
            typed = [self._typed(name, spec.dtype) if name in self._bare else name for name, spec in pairs]
            node.inputs[port] = typed if isinstance(names, list) else typed[0]
        node.reads[:] = names_in(node.inputs)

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

    def shown(self, name: str) -> dict[str, Any]:
        """A value's dtype and shape for a reply, with its hint's names for the dimensions that have none."""
        if (spec := self.specs.get(name)) is None:
            return {"dtype": None, "shape": None}
        shown = spec.document()
        if name in self.hints and self.hints[name].ndim == spec.ndim:
            hinted = self.hints[name].document()["shape"]
            shown["shape"] = [other if dim is None else dim for dim, other in zip(shown["shape"], hinted, strict=True)]
        return shown

    def document(self) -> dict[str, Any]:
        """The same program in proper spellings, with every constant typed."""
        return {
            "placeholders": {name: spec.document() for name, spec in self.placeholders.items()},
            "constants": dict(self.constants),
            "nodes": [node.document() for node in self.nodes],
            "outputs": self.outputs,
        } | ({"hints": {name: spec.document() for name, spec in self.hints.items()}} if self.hints else {})


def _either(first: Spec | None, second: Spec | None) -> Spec | None:
    """What holds of a value whichever of two branches writes it."""
    if first is None or second is None or (first.dtype, first.ndim) != (second.dtype, second.ndim):
        return None
    return Spec(first.dtype, tuple(a if a == b else Symbol() for a, b in zip(first.shape, second.shape, strict=True)))


def _read_specs(documents: object, field: str) -> dict[str, Spec]:
    return {name: _read_spec(document, subfield(field, name)) for name, document in as_map(documents, field).items()}


def _read_spec(document: object, field: str) -> Spec:
    keys: Mapping[str, Any] = _SPEC_KEYS.rekey(document, field)
    for key in _SPEC_KEYS.names:
        if key not in keys:
            example = '{"dtype": "float32", "shape": ["batch", 3]}'
            raise InvalidRequest(f"a placeholder needs a {key}, as in {example}.", f"{field}.{key}")
    return Spec(read_dtype(keys["dtype"], f"{field}.dtype"), read_shape(keys["shape"], f"{field}.shape", names=True))
