"""The tensors that a kernel gave, made ready to compare."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tensorpost_tensors.dims import Spec
from tensorpost_tensors.dtypes import FLOATS, TABLE, Array, DType, is_float
from tensorpost_tensors.errors import InvalidRequest
from tensorpost_tensors.literals import Bare
from tensorpost_tensors.names import subfield
from tensorpost_tensors.values import Formatted, read_tensor

from .. import formats
from ..dispatch.calls import operand_of


class Piece(NamedTuple):
    """One tensor, with its `spec` as it came. It has no `array` if it cannot be compared, and `findings` say why."""

    spec: Spec
    array: Array | None
    findings: list[str]


def read_candidate(given: Mapping[str, Any], outputs: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The tensors of each output, checked but not yet laid out."""
    candidate = {}
    for name, specs in outputs.items():
        field, tensors = subfield("candidate", name), given[name]
        if tensors is None:
            raise InvalidRequest("it is null. Leave out an output that the kernel does not give.", field)
        listed = isinstance(specs, list) and isinstance(tensors, list | tuple)
        candidate[name] = [read_tensor(tensor, field) for tensor in (tensors if listed else [tensors])]
        for tensor in candidate[name]:
            formats.check(operand_of(tensor, field).spec, field)
    return candidate


def is_wider(dtype: DType, than: DType) -> bool:
    return dtype in FLOATS and is_float(than) and TABLE[dtype].bits > TABLE[than].bits


def piece_of(tensor: Any, wanted: Spec, field: str, *, wider: bool, any_float: bool, dirty: bool) -> Piece:
    """With `wider` or `any_float` it may have another dtype than `wanted`, and with `dirty` any padding."""
    if isinstance(tensor, Bare):
        tensor = tensor.to_array(wanted.dtype, field)
    spec = operand_of(tensor, field).spec
    suits = spec.dtype == wanted.dtype or (wider and is_wider(spec.dtype, wanted.dtype))
    suits |= any_float and spec.dtype in FLOATS and wanted.dtype in FLOATS
    if not suits or spec.shape != wanted.shape:
        what = "dtype" if spec.shape == wanted.shape else "shape" if suits else "dtype and shape"
        finding = f"wrong {what}: the candidate is {spec}, but should be {wanted}."
        if not suits and is_wider(spec.dtype, wanted.dtype):
            finding += ' If it is meant to be wider, say how it computes, as in precision={"intermediates": "float32"}.'
        return Piece(wanted, None, [finding])
    if not isinstance(tensor, Formatted):
        return Piece(spec, tensor, [])
    findings = []
    if not (dirty or formats.is_sparse(tensor.format)) and (places := formats.dirty_padding(tensor)).size:
        findings.append(
            f"dirty padding: {places.size} padding values are not zero, the first at offset {places[0]}. "
            "Clear them, or waive this with allow_dirty_padding."
        )
    return Piece(spec, formats.to_plain(tensor, field, any_padding=True), findings)
