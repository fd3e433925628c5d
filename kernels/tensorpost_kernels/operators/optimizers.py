"""Updates of parameters."""

from typing import Annotated, NamedTuple

import numpy as np

from tensorpost_tensors.dims import Shape, Spec
from tensorpost_tensors.dtypes import NAMES, Array, convert

from ..declaration import Derived, OneOf
from ..registry import operator
from ..shapes import bad_input, require_indices, require_rank, require_shape
from .types import Float, wide

Rate = Annotated[Array, Derived(lambda param: tuple(dict.fromkeys([param, "float32"])))]
Rows = Annotated[Array, OneOf(("int64",))]
Master = Annotated[Array, OneOf(("float32",))]


class Updated(NamedTuple):
    param_out: Float
    master_param_out: Master | None


@operator(aliases=["paddle.sgd"])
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
