"""A whole model: its inputs, its outputs, and the one error that lists all that we cannot run."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx

from tensorpost_tensors.dims import read_shape
from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.errors import InvalidRequest, quote

from ...core.registry import import_all
from . import rewrites, translations
from .builder import Builder
from .document import described, write_document
from .files import Tensors, dtype_of, parse
from .table import TRANSLATIONS
from .values import Refusal, Value
from .walk import Fault, Scope, Walker, opset_in

import_all(translations.__name__)
import_all(rewrites.__name__)

_NAMELESS = frozenset(["", "*", "-1", "None", "dynamic", "unk", "unknown"])
"""What converters call any size that is not fixed, even sizes that differ."""
_LISTED_NODES, _LISTED_FAULTS = 3, 200


def translate_model(
    g: Builder, source: bytes | memoryview | Path, external: Mapping[str, Sequence[Array]]
) -> dict[str, Any]:
    model, spilled = parse(source)
    graph = model.graph
    walker = Walker(g, Tensors(model, spilled, source if isinstance(source, Path) else None, external), model.functions)
    constants = {tensor.name for tensor in graph.initializer} | {each.values.name for each in graph.sparse_initializer}
    inputs: dict[str, Value] = {}
    for info in graph.input:
        try:
            if info.name not in constants:
                inputs[info.name] = _placeholder(g, info)
        except Refusal as refusal:
            walker.faults.append(Fault(f"the input {quote(info.name)}", str(refusal), ""))
            inputs[info.name] = walker.guess()
    outputs: dict[str, Value] = {}
    try:
        results = walker.graph(graph, Scope(ChainMap(), opset_in(model.opset_import)), *inputs.values())
        outputs = {info.name: result for info, result in zip(graph.output, results, strict=True)}
        if not outputs:
            raise Refusal("it has no outputs")
    except (Refusal, ValueError) as error:
        if isinstance(error, InvalidRequest):
            raise
        walker.faults.append(Fault("the graph", str(error), ""))
    for name, result in outputs.items():
        if not isinstance(result, Value):
            walker.faults.append(Fault(f"the output {quote(name)}", "only tensors are supported", ""))
    if walker.faults:
        raise InvalidRequest(_listed(walker.faults), code="unsupported_model")
    document = write_document(g, inputs, outputs)
    document["hints"] |= {info.name: hint for info in graph.output if (hint := _hint(info, outputs[info.name]))}
    return document


def supported_operators() -> dict[str, str]:
    """ONNX's operators that can be imported, and how."""
    schemas: list[Any] = [schema for schema in onnx.defs.get_all_schemas() if not schema.domain]
    defined = [schema.name for schema in schemas if schema.has_function or schema.has_context_dependent_function]
    return dict.fromkeys(defined, "function body") | dict.fromkeys(TRANSLATIONS, "translation")


def _declared_shape(info: onnx.ValueInfoProto) -> list[int | str | None] | None:
    if not info.type.tensor_type.HasField("shape"):
        return None
    shape: list[int | str | None] = []
    for dim in info.type.tensor_type.shape.dim:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            shape.append(dim.dim_value)
        else:
            is_name = isinstance(dim.dim_param, str) and dim.dim_param not in _NAMELESS and dim.dim_param[0] != "?"
            shape.append(dim.dim_param if is_name else None)
    return shape


def _placeholder(g: Builder, info: onnx.ValueInfoProto) -> Value:
    if not info.type.HasField("tensor_type"):
        kind = (info.type.WhichOneof("value") or "value without a type").removesuffix("_type")
        raise Refusal(f"it is of the kind {quote(kind)}, but only tensors are supported")
    dtype = dtype_of(info.type.tensor_type.elem_type)
    if (shape := _declared_shape(info)) is None:
        raise Refusal("the file gives it no shape. Declare at least its rank")
    read_shape(shape, f"the input {quote(info.name)}", names=True)
    return g.placeholder(info.name, dtype, shape)


def _hint(info: onnx.ValueInfoProto, value: Value) -> dict[str, Any] | None:
    """What we know of an output's shape, filled in with what the file says of it."""
    declared = _declared_shape(info)
    inferred = declared if value.dims is None else described(value)["shape"]
    if inferred is None:
        return None
    if declared is not None and len(declared) == len(inferred):
        # An exporter writes its sample's size where it was not told that a size varies, so only names are taken.
        pairs = zip(inferred, declared, strict=True)
        inferred = [theirs if ours is None and isinstance(theirs, str) else ours for ours, theirs in pairs]
    return {"dtype": value.dtype, "shape": inferred}


def _listed(faults: list[Fault]) -> str:
    nodes: dict[tuple[str, str], list[str]] = {}
    for operator, reason, node in dict.fromkeys(faults):
        nodes.setdefault((operator, reason), []).extend([node] if node else [])
    lines = ["the model cannot be imported:"]
    for (operator, reason), names in list(nodes.items())[:_LISTED_FAULTS]:
        place = ", ".join(repr(name[-200:]) for name in names[:_LISTED_NODES])
        more = f" and {len(names) - _LISTED_NODES} more" if len(names) > _LISTED_NODES else ""
        lines.append(f"- {operator[:200]}{f' (node {place}{more})' if names else ''}: {reason[:1000]}.")
    return "\n".join(lines + [f"- and {len(nodes) - _LISTED_FAULTS} more."] * (len(nodes) > _LISTED_FAULTS))
