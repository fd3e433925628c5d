"""Holding a run's tensors to a program's placeholders."""

from typing import Any

from tensorpost_tensors.dims import Symbol, differ
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.literals import Bare
from tensorpost_tensors.names import as_map, subfield, suggest
from tensorpost_tensors.values import Tensor, read_tensor

from .. import formats
from ..dispatch.calls import operand_of
from .graph import Graph


def read_inputs(graph: Graph, inputs: object) -> tuple[dict[str, Tensor], dict[str, int]]:
    """The tensors, and the size of each named dimension."""
    tensors: dict[str, Tensor] = {}
    sizes: dict[str, int] = {}
    sized_by: dict[str, str] = {}
    for name, value in as_map(inputs, "inputs").items():
        field = subfield("inputs", name)
        if (placeholder := graph.placeholders.get(name)) is None:
            hint = suggest(name, list(graph.placeholders)[:200])
            raise InvalidRequest(f"there is no placeholder {quote(name)}. {hint}".strip(), field, code="unknown_name")
        tensor: Any = read_tensor(value, field)
        tensors[name] = tensor = tensor.to_array(placeholder.dtype, field) if isinstance(tensor, Bare) else tensor
        spec = formats.check(operand_of(tensor, field).spec, field)
        if spec.dtype != placeholder.dtype or differ(spec.shape, placeholder.shape):
            code = "invalid_shape" if spec.dtype == placeholder.dtype else "invalid_dtype"
            raise InvalidRequest(f"the placeholder is {placeholder}, but the tensor is {spec}.", field, code=code)
        for dim, extent in zip(placeholder.shape, tensor.shape, strict=True):
            if isinstance(dim, Symbol) and dim.name is not None:
                first = sized_by.setdefault(dim.name, name)
                if sizes.setdefault(dim.name, extent) != extent:
                    detail = (
                        f"the dimension {dim} is {extent} in {quote(name)}, but {sizes[dim.name]} in {quote(first)}"
                    )
                    raise InvalidRequest(f"{detail}{_first_reader(graph, name)}.", field, code="invalid_shape")
    return tensors, sizes


def _first_reader(graph: Graph, name: str) -> str:
    readers = (node for node in graph.nodes if name in node.reads)
    return next((f", and nodes[{node.index}] ({node.operator.name}) needs one size" for node in readers), "")
