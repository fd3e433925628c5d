"""What the `onnx` package knows of each operator: the opsets in which it changed, and its function body."""

import functools
from collections.abc import Mapping
from typing import Any

import onnx

from tensorpost_tensors.dtypes import TABLE

from .table import NEWEST_OPSET
from .values import Refusal, Size, Unknown, Value


@functools.lru_cache(maxsize=1024)
def known_attributes(op_type: str, opset: int, since: int) -> frozenset[str]:
    """An operator's attributes, if it has a form that a translation for the opsets from `since` on was written for."""

    def form(version: int) -> int | None:
        is_known = 0 < version <= onnx.defs.onnx_opset_version() and onnx.defs.has(op_type, version)
        return onnx.defs.get_schema(op_type, version).since_version if is_known else None

    nearest = min(max(opset, since), NEWEST_OPSET)
    if opset != nearest and (form(opset) is None or form(opset) != form(nearest)):
        raise Refusal(
            f"its form in opset {opset} is not supported. Export with one from {max(since, 11)} to {NEWEST_OPSET}"
        )
    if not onnx.defs.has(op_type, opset):
        raise Refusal(f"this operator is not known in opset {opset}")
    return frozenset(onnx.defs.get_schema(op_type, opset).attributes)


def function_body(
    node: onnx.NodeProto, attributes: Mapping[str, onnx.AttributeProto], inputs: list[Any], opset: int
) -> tuple[onnx.FunctionProto, dict[str, onnx.AttributeProto]]:
    """ONNX's own definition of an operator in terms of others, and the defaults of its attributes."""
    if not 0 < opset <= onnx.defs.onnx_opset_version() or not onnx.defs.has(node.op_type, opset):
        raise Refusal(f"this operator is not known in opset {opset}")
    schema: Any = onnx.defs.get_schema(node.op_type, opset)
    defaults = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}
    if versions := schema.function_opset_versions:
        body = schema.get_function_with_opset_version(_nearest(versions, opset))
    elif versions := schema.context_dependent_function_opset_versions:
        call = onnx.NodeProto(op_type=node.op_type, input=node.input, output=node.output)
        for name, attribute in (defaults | dict(attributes)).items():
            call.attribute.append(attribute)
            call.attribute[-1].name = name
        types = [
            _type_of(value).SerializeToString() for value in [*inputs, *[None] * len(node.input)][: len(node.input)]
        ]
        version, context = _nearest(versions, opset), onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": opset}
        try:
            onnx.checker.check_node(call, context)  # The native code that writes the body trusts its node.
            body = schema.get_context_dependent_function_with_opset_version(version, call.SerializeToString(), types)
        except Exception as error:  # of several classes, which share no base
            raise Unknown(f"ONNX finds it invalid: {str(error).splitlines()[0]}") from None
    else:
        raise Refusal("this operator is not supported")
    if not body:
        raise Unknown("this use of the operator is not supported")
    return onnx.FunctionProto.FromString(body), defaults


def _nearest(versions: list[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _type_of(value: Value | None) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    shape = None if value.dims is None else [None if isinstance(dim, Size) else dim for dim in value.dims]
    return onnx.helper.make_tensor_type_proto(TABLE[value.dtype].onnx, shape)
