"""`scaled_matmul` of floats and a matrix of integer weights, as models with quantised weights have it."""

import numpy as np

from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators.scaled_matmul import scaled_matmul
from tensorpost_tensors.dims import Spec, size
from tensorpost_tensors.dtypes import NAMES, TABLE, Array

from ..backend import SINGLES, is_empty, too_small
from ..groups import Group, Packing, Values, group_kernel
from ..recutting import by_rows
from ..runtime.copying import contiguous
from ..runtime.launch import ceil_div, round_up
from ..runtime.tape import derived
from .codes import CODES, TERMS_IN_STEP, Scaling, pack_words
from .epilogue import Epilogue
from .matmul import multiply_stacks, packed_bytes, product_scratch
from .operands import Right, pack

_SCALING = ("y_scale", "y_zero_point")


def _as_terms_by_columns(call: Call, shape: tuple[int, ...]) -> tuple[int, ...]:
    """From the last axes of a shape or a block as `y` is stored."""
    return (1, 1, *shape)[-2:][:: -1 if call.attrs["storage"].transpose_y else 1]


def _group_terms(call: Call) -> int | None:
    """How many terms share a scale, or None if all do."""
    block = call.attrs["storage"].y_block
    shapes = [call.inputs[port].shape for port in _SCALING if port in call.inputs]
    varies = any(_as_terms_by_columns(call, shape)[0] != 1 for shape in shapes)
    return _as_terms_by_columns(call, block)[0] if varies else None


def _declines(call: Call) -> str | None:
    inputs = call.inputs
    if inputs["x"].dtype not in SINGLES or inputs["y"].dtype not in CODES or inputs["y"].ndim != 2:
        return "it takes floats times one matrix of integers"
    if "x_scale" in inputs:
        return "it takes no x_scale"
    if _as_terms_by_columns(call, call.attrs["storage"].y_block)[1] != 1 or (_group_terms(call) or 0) % TERMS_IN_STEP:
        return f"it takes blocks of one column and a multiple of {TERMS_IN_STEP} terms"
    if "bias" in inputs and inputs["bias"].shape != call.outputs["out"].shape[-1:]:
        return "it takes a bias with one value for each column"
    return is_empty(call)


def _words_packing(spec: Spec, call: Call) -> Packing:
    return Packing(packed_bytes(spec) * TABLE[spec.dtype].bits // 8, packed_bytes(spec) + 8 * size(spec.size))


def _scales_packing(spec: Spec, call: Call) -> Packing:
    return Packing(size(spec.nbytes), 8 * size(spec.size))


@group_kernel(
    scaled_matmul,
    packs={"y": _words_packing} | dict.fromkeys(_SCALING, _scales_packing),
    likeness=by_rows(1),
    dtypes=(*SINGLES, *CODES),
    declines=_declines,
    declines_auto=too_small,
    scratch=product_scratch,
)
def _build(group: Group, values: Values) -> Values:
    call, inputs = group.call, group.inputs(values)

    def as_matrices(port: str) -> Array:
        matrices = contiguous(inputs[port]).reshape((1, 1, 1, *inputs[port].shape)[-3:])
        return matrices.mT if call.attrs["storage"].transpose_y else matrices

    def packed(port: str) -> Array | None:
        return derived(pack, np.broadcast_to(as_matrices(port), (1, groups, columns))) if port in inputs else None

    _, terms, columns = (codes := as_matrices("y")).shape
    group_terms = _group_terms(call) or round_up(terms, TERMS_IN_STEP)
    groups = ceil_div(terms, group_terms)
    scaling = Scaling(packed("y_scale"), packed("y_zero_point"), groups, group_terms)
    words = derived(pack_words, codes, "int32")
    right = Right.packed(words, columns)._replace(pitch=scaling, layout=NAMES[codes.dtype])
    epilogue = Epilogue(group, values, factor=inputs.get("global_scale"), bias=inputs.get("bias"))
    return multiply_stacks(contiguous(inputs["x"], "float32"), right, (), epilogue)
