"""Programs from ordinary calls and Python's operators."""

import copy
import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from tensorpost_tensors.dims import Spec, read_shape
from tensorpost_tensors.dtypes import read_dtype
from tensorpost_tensors.errors import InvalidRequest

from . import _documents as documents
from ._documents import DTypeLike, TensorLike
from ._generated.program_ops import ProgramOps
from ._value import Node, Value, add_node, each, shared_owner


class ProgramBuilder:
    """Records calls of `ops` and of Python's operators. An array or a number in one becomes a constant.

        p = ProgramBuilder()
        x = p.placeholder("x", "float32", ["batch", 3, 32, 32])
        program = p.build(y=p.ops.relu(p.ops.conv2d(x, weights) + bias))

    The result is a plain document, for `Client.put_program`, `Client.run_program` or `tensorpost_kernels.compile`.
    Those check it, so a wrong shape is reported there, with the node's `name`: by default, the line that made it.
    """

    def __init__(self) -> None:
        self.ops = ProgramOps(partial(add_node, self))
        self._names: dict[Value, str] = {}
        self._placeholders: dict[Value, dict[str, Any]] = {}

    def placeholder(self, name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> Value:
        """An input of the program. A dimension that is a name takes its size from each run."""
        field = f"placeholders.{name}"
        spec = Spec(read_dtype(documents.attribute(dtype), field), read_shape(shape, field, names=True))
        value = self._named(Value(name, self), name)
        self._placeholders[value] = spec.document()
        return value

    def constant(self, tensor: TensorLike, name: str | None = None) -> Value:
        """A tensor that the program holds. An array is copied now, and a `Ref` is read when the program is put."""
        read = copy.deepcopy(documents.tensor(tensor, f"constants.{name}" if name else "constants"))
        value = Value(name or "constant", self, tensor=read)
        return value if name is None else self._named(value, name)

    def node(
        self,
        op: str,
        inputs: Mapping[str, Any],
        attrs: Mapping[str, Any] | None = None,
        outputs: Sequence[str] = ("out",),
        *,
        name: str | None = None,
    ) -> dict[str, Value]:
        """Add an operator that `ops` does not have, such as one of your own, and return the `outputs` named."""
        return add_node(self, op, inputs, attrs or {}, dict.fromkeys(outputs), name)

    def build(self, outputs: Mapping[str, Value] | None = None, /, **named: Value) -> dict[str, Any]:
        """The program that gives these outputs, under these names. What they do not need is left out."""
        wanted = {**(outputs or {}), **named}
        names = self._with_output_names(wanted)
        nodes, needed = _leading_to(wanted.values())
        taken, numbers = set(names.values()), itertools.count(1)

        def name_of(port: Value | list[Value]) -> Any:
            if isinstance(port, list):
                return [name_of(value) for value in port]
            while port not in names:
                if (name := f"{port._stem}_{next(numbers)}") not in taken:
                    names[port] = name
            return names[port]

        def document(node: Node) -> dict[str, Any]:
            return {
                "name": node.name,
                "op": node.op,
                "inputs": {key: name_of(port) for key, port in node.inputs.items()},
                "attrs": {
                    key: {"value": name_of(given)} if isinstance(given, Value) else given
                    for key, given in node.attrs.items()
                },
                "outputs": {
                    key: name_of(port) for key, port in node.outputs.items() if not needed.isdisjoint(each(port))
                },
            }

        used = dict.fromkeys([*(value for node in nodes for value in node.reads()), *wanted.values()])
        return {
            "placeholders": {name_of(value): spec for value, spec in self._placeholders.items()},
            "constants": {name_of(value): value._tensor for value in used if value._tensor is not None},
            "nodes": [document(node) for node in nodes],
            "outputs": list(wanted),
        }

    def _named(self, value: Value, name: str) -> Value:
        if name in self._names.values():
            raise InvalidRequest(f"the program already has a value named {name!r}. Choose another name.")
        self._names[value] = name
        return value

    def _with_output_names(self, wanted: Mapping[str, Value]) -> dict[Value, str]:
        if not wanted:
            raise InvalidRequest("a program needs an output. Name it, as in build(y=value).", "outputs")
        names = dict(self._names)
        owners = {name: value for value, name in names.items()}
        for name, value in wanted.items():
            if not isinstance(value, Value):
                raise InvalidRequest(f"expected one value of this program, but got {value!r}.", f"outputs.{name}")
            shared_owner(self, value)
            if owners.get(name, value) is not value:
                raise InvalidRequest("an input or constant has this name. Choose another.", f"outputs.{name}")
            if names.setdefault(value, name) != name:
                raise InvalidRequest(f"this value is already named {names[value]!r}.", f"outputs.{name}")
        return names


def _leading_to(outputs: Iterable[Value]) -> tuple[list[Node], set[Value]]:
    """The nodes that `outputs` need, in the order in which they were made, and the values that are read."""
    needed, nodes = set(outputs), set()
    pending = list(needed)
    while pending:
        if (node := pending.pop()._node) and node not in nodes:
            nodes.add(node)
            needed.update(reads := list(node.reads()))
            pending += reads
    return sorted(nodes, key=lambda node: node.serial_number), needed
