"""What can be told of a node's outputs without running it."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from tensorpost_tensors.dims import Spec, Symbol
from tensorpost_tensors.dtypes import DType

from ...core.attributes import Attribute
from ...core.binding import Call, Operand, bind, each
from ...core.declaration import Derived
from .values import Node, Refusal, Size, Value, sizes_in


def simplest(attribute: Attribute, given: Any) -> Any:
    """An attribute as plain numbers if it can be, or else as numbers and sizes, or else as the value that feeds it."""
    if isinstance(given, Value):
        if given.constant is None and not (given.is_few and "int" in given.dtype):
            return given
        given = given.entries()
    elif isinstance(given, np.ndarray | np.generic):
        given = given.ravel().tolist()
    if attribute.type.endswith("[]"):
        return tuple(given) if isinstance(given, list | tuple | range) else given
    if isinstance(given, list | tuple):
        if len(given) != 1:
            raise Refusal(f"{attribute.name} must be one number, but has {len(given)}")
        [given] = given
    return bool(given) if attribute.type == "bool" and isinstance(given, int) else given


def attrs_key(node: Node) -> Hashable:
    # By `repr`, 0.0 is not -0.0, and each size has a name of its own.
    return tuple((key, attr if isinstance(attr, Value) else repr(attr)) for key, attr in sorted(node.attrs.items()))


def bound(node: Node) -> Call | None:
    """The call, in which a `Symbol` has the name of each size, unless too little is known for the shape rule."""
    attrs = {}
    for key, attr in node.attrs.items():
        if isinstance(attr, Value) or (sizes_in(attr) and not node.operator.attributes[key].type.startswith("dim")):
            return None
        attrs[key] = [_named(entry) for entry in attr] if isinstance(attr, tuple) else _named(attr)
    if any(value.dims is None for value in node.operands):
        return None
    operands = {
        port: [_operand(value) for value in values] if isinstance(values, list) else _operand(values)
        for port, values in node.inputs.items()
    }
    return bind(node.operator, operands, attrs, names=True)


def _named(entry: Any) -> Any:
    return entry.name if isinstance(entry, Size) else entry


def _operand(value: Value) -> Operand:
    return Operand(Spec(value.dtype, tuple(Symbol(dim.name) if isinstance(dim, Size) else dim for dim in value.shape)))


def output_dtype(node: Node, output: str) -> DType:
    """For a node that cannot be bound."""
    operator, rule = node.operator, node.operator.outputs[output].dtype
    dtypes = {port: each(values)[0].dtype for port, values in node.inputs.items()}
    if isinstance(rule, Derived):
        attrs = {key: node.attr(key) for key in operator.attributes}
        return rule.dtypes(dict.fromkeys(operator.inputs) | dtypes | attrs)[0]
    return next((dtype for port, dtype in dtypes.items() if operator.inputs[port].dtype is rule), rule.dtypes[0])
