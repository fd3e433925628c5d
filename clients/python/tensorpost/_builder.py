"""Programs from ordinary calls and Python's operators."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tensorpost_tensors.dims import Spec, read_shape
from tensorpost_tensors.dtypes import read_dtype
from tensorpost_tensors.errors import InvalidRequest

from . import _documents as documents
from ._documents import DTypeLike, TensorLike
from ._generated.program_ops import ProgramOps
from ._value import Value

Ports = dict[str, Value | list[Value]]


class _Node(NamedTuple):
    op: str
    inputs: Ports
    attrs: dict[str, Any]
    outputs: Ports


class ProgramBuilder:
    """Records calls of `ops` and of Python's operators. An array or a number in one becomes a constant.

        p = ProgramBuilder()
        x = p.placeholder("x", "float32", ["batch", 3, 32, 32])
        program = p.build(y=p.ops.relu(p.ops.conv2d(x, weights) + bias))

    The result is a plain document, for `Client.put_program`, `Client.run_program` or `tensorpost_kernels.compile`.
    Those check it, so a wrong shape is reported there.
    """

    def __init__(self) -> None:
        self.ops = ProgramOps(self._add_node)
        self._names: dict[Value, str] = {}
        self._placeholders: dict[Value, dict[str, Any]] = {}
        self._constants: dict[Value, Any] = {}
        self._seen: dict[int, tuple[object, Value]] = {}  # holding each array keeps its id from being reused
        self._nodes: list[_Node] = []

    def placeholder(self, name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> Value:
        """An input of the program. A dimension that is a name takes its size from each run."""
        field = f"placeholders.{name}"
        spec = Spec(read_dtype(documents.attribute(dtype), field), read_shape(shape, field, names=True))
        value = self._new(name)
        self._placeholders[value] = spec.document()
        return value

    def constant(self, tensor: TensorLike, name: str | None = None) -> Value:
        """A tensor that is fixed when the program is put. An array is not copied until then."""
        read = documents.tensor(tensor, f"constants.{name}" if name else "constants")
        value = Value(self, "constant") if name is None else self._new(name)
        self._constants[value] = read
        return value

    def node(
        self,
        op: str,
        inputs: Mapping[str, Any],
        attrs: Mapping[str, Any] | None = None,
        outputs: Sequence[str] = ("out",),
    ) -> dict[str, Value]:
        """Add an operator that `ops` does not have, such as one of your own, and return the `outputs` named."""
        return self._add_node(op, inputs, attrs or {}, dict.fromkeys(outputs))

    def build(self, outputs: Mapping[str, Value] | None = None, /, **named: Value) -> dict[str, Any]:
        """The program that gives these outputs, under these names. What they do not need is left out."""
        wanted = {**(outputs or {}), **named}
        names = self._with_output_names(wanted)
        nodes, needed = self._nodes_for(wanted.values())
        taken, numbers = set(names.values()), itertools.count(1)

        def name_of(port: Value | list[Value]) -> Any:
            if isinstance(port, list):
                return [name_of(value) for value in port]
            while port not in names:
                if (name := f"{port._stem}_{next(numbers)}") not in taken:
                    names[port] = name
            return names[port]

        return {
            "placeholders": {name_of(value): spec for value, spec in self._placeholders.items()},
            "constants": {name_of(value): tensor for value, tensor in self._constants.items() if value in needed},
            "nodes": [
                {
                    "op": node.op,
                    "inputs": {key: name_of(port) for key, port in node.inputs.items()},
                    "attrs": node.attrs,
                    "outputs": {key: name_of(port) for key, port in node.outputs.items()},
                }
                for node in nodes
            ],
            "outputs": list(wanted),
        }

    def _new(self, name: str) -> Value:
        if name in self._names.values():
            raise InvalidRequest(f"the program already has a value named {name!r}. Choose another name.")
        self._names[value := Value(self, name)] = name
        return value

    def _add_node(
        self, op: str, inputs: Mapping[str, Any], attrs: Mapping[str, Any], counts: Mapping[str, int | None]
    ) -> dict[str, Any]:
        """`counts` has the length of each list output, and None for the others."""
        ports = {key: self._port(given) for key, given in inputs.items() if given is not None}
        outputs: Ports = {
            key: Value(self, op) if count is None else [Value(self, op) for _ in range(count)]
            for key, count in counts.items()
        }
        self._nodes.append(_Node(op, ports, documents.attribute(attrs), outputs))
        return {key: port.copy() if isinstance(port, list) else port for key, port in outputs.items()}

    def _port(self, given: Any) -> Value | list[Value]:
        if isinstance(given, list | tuple) and not documents.is_bare(given):
            return [self._value(item) for item in given]
        return self._value(given)

    def _value(self, given: Any) -> Value:
        if isinstance(given, Value):
            if given._builder is not self:
                raise InvalidRequest(f"{given} belongs to another program.")
            return given
        if documents.is_bare(given):  # each use may give the numbers another dtype
            return self.constant(given)
        if id(given) not in self._seen:
            self._seen[id(given)] = given, self.constant(given)
        return self._seen[id(given)][1]

    def _with_output_names(self, wanted: Mapping[str, Value]) -> dict[Value, str]:
        if not wanted:
            raise InvalidRequest("a program needs an output. Name it, as in build(y=value).", "outputs")
        names = dict(self._names)
        owners = {name: value for value, name in names.items()}
        for name, value in wanted.items():
            if not isinstance(value, Value):
                raise InvalidRequest(f"expected one value of this program, but got {value!r}.", f"outputs.{name}")
            if owners.get(name, value) is not value:
                raise InvalidRequest("an input or constant has this name. Choose another.", f"outputs.{name}")
            if names.setdefault(self._value(value), name) != name:
                raise InvalidRequest(f"this value is already named {names[value]!r}.", f"outputs.{name}")
        return names

    def _nodes_for(self, outputs: Iterable[Value]) -> tuple[list[_Node], set[Value]]:
        """The nodes that lead to `outputs`, each with only the outputs that are read, and all the values read."""
        needed, kept = set(outputs), []
        for node in reversed(self._nodes):
            if used := {key: port for key, port in node.outputs.items() if not needed.isdisjoint(_each(port))}:
                kept.append(node._replace(outputs=used))
                needed.update(value for port in node.inputs.values() for value in _each(port))
        return kept[::-1], needed


def _each(port: Value | list[Value]) -> list[Value]:
    return port if isinstance(port, list) else [port]
