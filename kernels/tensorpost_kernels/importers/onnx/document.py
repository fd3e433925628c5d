"""Writing down the nodes that a model's outputs need, as a program document."""

from collections.abc import Mapping
from typing import Any

from ...core.registry import lasting_name
from .builder import Builder
from .values import Node, Size, Value


def write_document(g: Builder, inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> dict[str, Any]:
    """Values keep their ONNX names where they have one."""
    names = _Names({value: name for name, value in inputs.items()}, {*inputs, *outputs})
    g.origin = ""
    results = []
    for name, value in outputs.items():
        while names.given.setdefault(value, name) != name:  # A value has one name, so a second needs a copy.
            value = g.emit("reorder", value)
        results.append(value)
    nodes, needed = _needed(g.nodes, results)
    return {
        "placeholders": {name: described(value) for name, value in inputs.items()},
        "nodes": [_node_document(node, names, needed) for node in nodes],
        "constants": {name: value.constant for value, name in names.given.items() if value.constant is not None},
        "outputs": list(outputs),
        "hints": {
            names.of(out): described(out) for out in _hard_to_check(nodes) if out in needed and out.dims is not None
        },
    }


def _hard_to_check(nodes: list[Node]) -> list[Value]:
    return [out for node in nodes if node.fed or node.when for out in node.results]


def described(value: Value) -> dict[str, Any]:
    shape = [(dim.name if dim.is_named else None) if isinstance(dim, Size) else dim for dim in value.shape]
    return {"dtype": value.dtype, "shape": shape}


class _Names:
    def __init__(self, given: dict[Value, str], taken: set[str]) -> None:
        self.given, self._taken = given, taken

    def of(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.of(item) for item in value]
        if value not in self.given:
            name = value.name or (value.node.name if value.node else "constant")
            while name in self._taken or (name == value.node.name if value.node and not value.name else False):
                name += f"~{len(self.given)}"
            self.given[value] = name
            self._taken.add(name)
        return self.given[value]


def _needed(nodes: list[Node], outputs: list[Value]) -> tuple[list[Node], set[Value]]:
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.results):
            kept.append(node)
            needed.update(node.operands, node.fed.values(), [node.when] if node.when else [])
    return kept[::-1], needed


def _node_document(node: Node, names: _Names, needed: set[Value]) -> dict[str, Any]:
    attrs = {
        key: {"value": names.of(node.fed[key])} if key in node.fed else _written(attr)
        for key, attr in node.attrs.items()
    }
    document = {
        "op": lasting_name(node.operator),
        "inputs": {port: names.of(values) for port, values in node.inputs.items()},
        "attrs": attrs,
        "outputs": {port: names.of(out) for port, out in node.outputs.items() if type(out) is list or out in needed},
    }
    return document | ({"name": node.name} if node.name else {}) | ({"when": names.of(node.when)} if node.when else {})


def _written(attr: Any) -> Any:
    return list(map(_written, attr)) if isinstance(attr, tuple) else attr.name if isinstance(attr, Size) else attr
