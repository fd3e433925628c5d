"""Updates of parameters."""

from typing import Annotated, NamedTuple

import numpy as np

from tensorpost_tensors.dims import Shape, Spec
from tensorpost_tensors.dtypes import HALVES, NAMES, Array, convert

from ..core.accuracy import Bound, Chip
from ..core.declaration import Derived, OneOf
from ..core.draws import Draw, whole_numbers
from ..core.registry import operator
from ..core.shapes import bad_input, require_indices, require_rank, require_shape
from .types import Float, wide

Rate = Annotated[Array, Derived(lambda param: tuple(dict.fromkeys([param, "float32"])))]
Rows = Annotated[Array, OneOf(("int64",))]
Master = Annotated[Array, OneOf(("float32",))]


class Updated(NamedTuple):
    param_out: Float
    master_param_out: Master | None


@operator(
    aliases=["paddle.sgd"],
    example={"param": [[1.0, 2], [3, 4]], "grad": [[1, 1], [2, 0]], "grad_rows": [1, 1], "learning_rate": 0.5},
)
def sgd(
    param: Float,
    grad: Float,
    learning_rate: Rate,
    grad_rows: Rows | None = None,
    master_param: Master | None = None,
    *,
    multi_precision: bool = False,
) -> Updated:
    """`param - learning_rate * grad`: one step of gradient descent.

    With `grad_rows` the gradient is sparse: row `grad_rows[i]` loses `learning_rate * grad[i]`, repeated rows add up,
    and the result is rounded once. With `multi_precision` the step is applied to `master_param` in place of `param`,
    giving `master_param_out`, and `param_out` is that rounded to the dtype of `param`.
    """
    start = master_param if multi_precision and master_param is not None else param
    updated = _descend(start, wide(learning_rate).reshape(()) * wide(grad), grad_rows)
    if multi_precision:
        updated = convert(updated, NAMES[start.dtype])
    return Updated(updated, updated if multi_precision else None)


def _descend(start: Array, steps: Array, rows: Array | None) -> Array:
    if rows is None:
        return np.asarray(start - steps)
    require_indices("grad_rows", rows, 0, len(start))
    updated = start.astype(np.float64)
    np.subtract.at(updated, rows, steps)
    return updated


@sgd.shape
def _(
    param: Spec,
    grad: Spec,
    learning_rate: Spec,
    grad_rows: Spec | None,
    master_param: Spec | None,
    multi_precision: bool,
) -> dict[str, Shape]:
    if learning_rate.size != 1:
        detail = f"learning_rate must have exactly one element, but has shape {list(learning_rate.shape)}."
        raise bad_input("learning_rate", detail)
    if grad_rows is None:
        require_shape("grad", grad, param.shape, "that of param")
    else:
        require_rank("grad_rows", grad_rows, 1)
        require_rank("param", param, 1, or_more=True)
        require_shape("grad", grad, grad_rows.shape + param.shape[1:], "one row of param for each of grad_rows")
    if not multi_precision:
        return {"param_out": param.shape}
    if master_param is None:
        raise bad_input("master_param", "multi_precision needs master_param, the float32 copy of param.")
    require_shape("master_param", master_param, param.shape, "that of param")
    return {"param_out": param.shape, "master_param_out": param.shape}


@sgd.accuracy
def _(
    param: Array,
    grad: Array,
    learning_rate: Array,
    grad_rows: Array | None,
    master_param: Array | None,
    multi_precision: bool,
    chip: Chip,
) -> Bound:
    start = master_param if multi_precision and master_param is not None else param
    nothing = np.zeros(start.shape)
    moved = -_descend(nothing, np.abs(learning_rate.reshape(()) * grad), grad_rows)
    updates = -_descend(nothing, np.ones(grad.shape), grad_rows)
    return Bound(chip.steps(updates, np.abs(start) + moved) + chip.steps(1, moved), term=moved / np.maximum(updates, 1))


@sgd.cases
def _(draw: Draw) -> None:
    shape = draw.tensor("param", draw.dims())
    if shape and draw.has("grad_rows") and ("grad_rows" in draw.fixed_shapes or draw.pick(True, False)):
        count = draw.given("grad", 0, min(2 * shape[0], draw.size(17)))
        rows = draw.tensor("grad_rows", (count,), whole_numbers(0, shape[0]))
        draw.tensor("grad", (*rows, *shape[1:]))
    else:
        draw.tensor("grad", shape)
    draw.tensor("learning_rate", draw.pick((1,), ()), lambda rng, shape, inputs: rng.uniform(0.05, 0.5, shape))
    if draw.attr("multi_precision", draw.dtypes["param"] in HALVES and draw.has("master_param")):
        draw.tensor("master_param", shape)
