"""Softmax, and the loss that is built on it. The references compute in float64."""

from typing import NamedTuple

import numpy as np

from tensorpost_tensors.dims import Shape, Spec, differ
from tensorpost_tensors.dtypes import Array

from ..core.accuracy import Bound, Chip, smallest_normal
from ..core.draws import Draw, Fill, Sizes, Values, whole_numbers
from ..core.registry import operator
from ..core.shapes import axis_within, bad_input, require_indices, require_rank, require_shape, with_dim
from .types import Float, Integer, wide


def _shifted(x: Array, axis: int) -> Array:
    """`x` less the largest of each row, so that no exponential overflows."""
    return np.asarray(wide(x) - x.max(axis, keepdims=True))


def _row_sums(terms: Array, axis: int) -> Array:
    return np.asarray(terms.sum(axis, keepdims=True))


@operator(aliases=["paddle.softmax"], example={"x": [[0, 1, 2], [5, 5, "-Infinity"]]})
def softmax(x: Float, *, axis: int = -1) -> Float:
    """`exp(x - max(x)) / sum(exp(x - max(x)))` along `axis`.

    Minus infinity gives 0, so it serves as a mask. A row that holds NaN or plus infinity, or only minus infinity, is
    NaN throughout.
    """
    powers = np.exp(_shifted(np.atleast_1d(x), axis))
    return np.reshape(powers / _row_sums(powers, axis), x.shape)


@softmax.shape
def _(x: Spec, axis: int) -> Shape:
    axis_within("axis", axis, max(x.ndim, 1))
    return x.shape


def _softmax_bounds(x: Array, axis: int, chip: Chip) -> tuple[Bound, Array]:
    """The bound of the softmax, and the relative error of each row's sum."""
    shifted = _shifted(x, axis)
    powers = np.exp(shifted)
    # An exponential turns its argument's absolute error into a relative one, and many flush a subnormal result.
    lost = np.nan_to_num(chip.steps(12, powers) + chip.steps(3, shifted * powers)) + smallest_normal(chip.working)
    sums = _row_sums(powers, axis)
    summing = np.expand_dims(chip.sum(np.moveaxis(powers, axis, -1)).error, axis)
    relative = (summing + _row_sums(lost, axis)) / sums
    error = (lost + powers * relative) / sums + smallest_normal(chip.working)
    usual = np.median(powers, axis, keepdims=True) / sums
    return Bound(error, 3 * chip.unit, powers / sums * usual), relative


@softmax.accuracy
def _(x: Array, axis: int, chip: Chip) -> Bound:
    return _softmax_bounds(np.atleast_1d(x), axis, chip)[0]


@softmax.cases
def _(draw: Draw) -> None:
    draw.attr("axis", -1, -1, draw.between(0, len(draw.tensor("x", draw.dims())) - 1))


@operator(aliases=["paddle.softmax_grad"], output="x_grad", example={"out": [0.25, 0.75], "out_grad": [1, 0]})
def softmax_grad(out: Float, out_grad: Float, *, axis: int = -1) -> Float:
    """The gradient of `softmax`: `out * (out_grad - sum(out * out_grad))` along `axis`.

    `out` is the forward result.
    """
    products = np.atleast_1d(wide(out) * out_grad)
    return np.reshape(out * (out_grad - _row_sums(products, axis)), out.shape)


@softmax_grad.shape
def _(out: Spec, out_grad: Spec, axis: int) -> Shape:
    axis_within("axis", axis, max(out.ndim, 1))
    require_shape("out_grad", out_grad, out.shape, "that of out")
    return out.shape


@softmax_grad.accuracy
def _(out: Array, out_grad: Array, axis: int, chip: Chip) -> Bound:
    products = np.atleast_1d(out * out_grad)
    summing = chip.sum(np.moveaxis(products, axis, -1)).mapped(lambda each: np.abs(out) * np.expand_dims(each, axis))
    rounding = chip.steps(3, np.abs(products) + np.abs(out * _row_sums(products, axis)))
    return summing._replace(error=summing.error + rounding)


def _probabilities(axis: int) -> Fill:
    def fill(rng: np.random.Generator, shape: Sizes, inputs: object) -> Array:
        powers = np.atleast_1d(np.exp(2 * rng.standard_normal(shape)))
        return np.reshape(powers / _row_sums(powers, axis), shape)

    return fill


@softmax_grad.cases
def _(draw: Draw) -> None:
    shape = draw.dims()
    axis = draw.attr("axis", -1, -1, draw.between(0, len(shape) - 1))
    draw.tensor("out_grad", draw.tensor("out", shape, _probabilities(axis)), "finite")


def _classes(label: Array, scores: Array, axis: int, ignore_index: int) -> tuple[Array, Array]:
    """Each row's class, shaped like the loss, and whether the row counts."""
    label = label.reshape([1 if index == axis % scores.ndim else dim for index, dim in enumerate(scores.shape)])
    counted = label != ignore_index
    require_indices("label", label[counted], 0, scores.shape[axis])
    return np.where(counted, label, 0).astype(np.int64), counted


def _require_rows(name: str, tensor: Spec, scores: Spec, axis: int) -> None:
    """Refuse an input that lacks exactly one value for each row, with the axis of classes kept as 1 or left out."""
    if differ(tensor.shape, kept := with_dim(scores.shape, axis, 1)):
        require_shape(name, tensor, scores.shape[:axis] + scores.shape[axis + 1 :], f"or {list(kept)}")


def _class_axis(name: str, scores: Spec, axis: int) -> int:
    require_rank(name, scores, 1, or_more=True)
    axis = axis_within("axis", axis, scores.ndim)
    if scores.shape[axis] == 0:
        raise bad_input(name, f"{name} {list(scores.shape)} has no classes along axis {axis}.")
    return axis


class CrossEntropy(NamedTuple):
    softmax: Float
    loss: Float


@operator(
    aliases=["paddle.softmax_with_cross_entropy", "cross_entropy_with_softmax"],
    spellings={"input": "logits", "labels": "label"},
    example={"logits": [[0, 1, 2]], "label": [2]},
)
def softmax_with_cross_entropy(
    logits: Float, label: Integer, *, axis: int = -1, ignore_index: int = -100
) -> CrossEntropy:
    """The softmax of `logits`, and each row's `loss = -log(softmax[label])`.

    For logits `[N, C]`, `label` is `[N]` or `[N, 1]` and `loss` is `[N, 1]`. The loss is found from the logits, so it
    stays finite where the softmax underflows. A row labelled `ignore_index` has loss 0; any other label outside
    `[0, C)` is an error.
    """
    classes, counted = _classes(label, logits, axis, ignore_index)
    shifted = _shifted(logits, axis)
    powers = np.exp(shifted)
    sums = _row_sums(powers, axis)
    return CrossEntropy(powers / sums, np.where(counted, np.log(sums) - np.take_along_axis(shifted, classes, axis), 0))


@softmax_with_cross_entropy.shape
def _(logits: Spec, label: Spec, axis: int) -> dict[str, Shape]:
    axis = _class_axis("logits", logits, axis)
    _require_rows("label", label, logits, axis)
    return {"softmax": logits.shape, "loss": with_dim(logits.shape, axis, 1)}


@softmax_with_cross_entropy.accuracy
def _(logits: Array, label: Array, axis: int, ignore_index: int, chip: Chip) -> dict[str, Bound]:
    bound, relative = _softmax_bounds(logits, axis, chip)
    classes, counted = _classes(label, logits, axis, ignore_index)
    # Kernels add the largest logit back before they subtract the label's, so both count at their full size.
    sizes = np.abs(logits.max(axis, keepdims=True)) + np.abs(np.take_along_axis(logits, classes, axis))
    error = (relative + chip.steps(2, sizes)) * counted
    return {"softmax": bound, "loss": Bound(error, 8 * chip.unit, counted / logits.shape[axis])}


def _draw_labels(draw: Draw, name: str, values: Values) -> Sizes:
    """Draw the scores and their labels, and return the shape of the loss."""
    shape = draw.tensor(name, draw.dims(2, draw.pick(2, 2, 3)), values)
    axis = draw.attr("axis", -1, -1, draw.between(0, len(shape) - 1)) % len(shape)
    kept = (*shape[:axis], 1, *shape[axis + 1 :])
    # Every integer dtype holds the classes up to 127.
    draw.tensor("label", draw.pick(kept, shape[:axis] + shape[axis + 1 :]), whole_numbers(0, min(shape[axis], 128)))
    draw.attr("ignore_index", -100, -100, 0)
    return kept


@softmax_with_cross_entropy.cases
def _(draw: Draw) -> None:
    _draw_labels(draw, "logits", "any")


@operator(
    aliases=["paddle.softmax_with_cross_entropy_grad", "cross_entropy_with_softmax_grad"],
    spellings={"input_grad": "logits_grad", "labels": "label"},
    output="logits_grad",
    example={"label": [1], "softmax": [[0.25, 0.75]], "loss_grad": [2]},
)
def softmax_with_cross_entropy_grad(
    label: Integer, softmax: Float, loss_grad: Float, *, axis: int = -1, ignore_index: int = -100
) -> Float:
    """The gradient of `softmax_with_cross_entropy`: `(softmax - one_hot(label)) * loss_grad`.

    `softmax` is the forward result. `label` and `loss_grad` are each `[N]` or `[N, 1]`. A row labelled `ignore_index`
    gets zeros.
    """
    classes, counted = _classes(label, softmax, axis, ignore_index)
    one_hot = np.zeros(softmax.shape)
    np.put_along_axis(one_hot, classes, 1, axis)
    return np.where(counted, (softmax - one_hot) * loss_grad.reshape(classes.shape), 0)


@softmax_with_cross_entropy_grad.shape
def _(label: Spec, softmax: Spec, loss_grad: Spec, axis: int) -> Shape:
    axis = _class_axis("softmax", softmax, axis)
    _require_rows("label", label, softmax, axis)
    _require_rows("loss_grad", loss_grad, softmax, axis)
    return softmax.shape


@softmax_with_cross_entropy_grad.accuracy
def _(label: Array, softmax: Array, loss_grad: Array, axis: int, ignore_index: int, chip: Chip) -> Bound:
    classes, counted = _classes(label, softmax, axis, ignore_index)
    return Bound(chip.steps(1, softmax * loss_grad.reshape(classes.shape)) * counted, 3 * chip.unit)


@softmax_with_cross_entropy_grad.cases
def _(draw: Draw) -> None:
    draw.tensor("loss_grad", _draw_labels(draw, "softmax", lambda rng, shape, inputs: rng.random(shape)), "finite")
