"""Operators that change only the shape, in Paddle's first and second forms, and their gradients."""

import dataclasses
import inspect
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from tensorpost_tensors.dims import Dim, Shape, Spec, Symbol, product, sizes
from tensorpost_tensors.errors import quote

from ..core.accuracy import EXACT
from ..core.attributes import Dims, Ints
from ..core.declaration import Operator
from ..core.draws import Draw
from ..core.registry import operator
from ..core.shapes import axis_within, bad_attribute, bad_input, distinct_axes
from .types import Anything, Movable


class Reshaping(Protocol):
    """Attributes that turn one shape into another."""

    def apply(self, shape: Shape) -> Shape: ...

    @staticmethod
    def draw(draw: Draw) -> None: ...


@dataclass(frozen=True)
class Reshape:
    """`x` with its elements, in C order, given the shape `shape`.

    One entry may be -1, which stands for whatever is left. A 0 copies the size of `x` at that position, unless `x` is
    empty, when it is a plain 0 and may not stand beside a -1. `allowzero` settles this as ONNX does, whether `x` is
    empty or not: under 0 a 0 always copies, and under 1 it never does.
    """

    shape: Dims
    allowzero: int | None = None

    def __str__(self) -> str:
        return quote(list(self.shape))

    def apply(self, shape: Shape) -> Shape:
        count = product(shape)
        if self.shape.count(-1) > 1 or any(dim < -1 for dim in self.shape):
            raise bad_attribute("shape", f"shape {self} may have one -1, and no other negative entry.")
        if self.allowzero not in (None, 0, 1):
            raise bad_attribute("allowzero", f"allowzero must be 0 or 1, but is {self.allowzero}.")
        if self.allowzero == 0 or (self.allowzero is None and not count == 0):  # noqa: SIM201
            if 0 in self.shape[len(shape) :]:
                raise bad_attribute("shape", f"a 0 in shape {self} copies a size of x, but x is only {list(shape)}.")
            dims = [shape[axis] if dim == 0 else dim for axis, dim in enumerate(self.shape)]
        else:
            dims = list(self.shape)
        if self.allowzero == 0 and -1 in dims:  # the sizes that are copied cancel, even if they are 0 or unknown
            rest = product(dim for axis, dim in enumerate(shape) if self.shape[axis : axis + 1] != (0,))
            dims[dims.index(-1)] = rest // product(dim for dim in self.shape if dim not in (0, -1))
        if 0 in dims and -1 in dims:
            raise bad_attribute("shape", f"the result is empty, so a -1 beside a 0 in shape {self} could be any size.")
        if -1 in dims:
            dims[dims.index(-1)] = count // product(dim for dim in dims if not dim == -1)  # noqa: SIM201
        if product(dims) != count:
            raise bad_attribute("shape", f"x {list(shape)} has {count} elements, which do not fill the shape {self}.")
        return tuple(dims)

    @staticmethod
    def draw(draw: Draw) -> None:
        asked = [max(dim, 1) for dim in draw.attrs.get("shape", ())]
        shape = draw.tensor("x", asked[::-1] if "shape" in draw.attrs else draw.dims())
        draw.attr("shape", [-1], list(shape[::-1]), [0, -1], [1, *shape], [-1, *shape[-1:]])
        draw.attr("allowzero", 0, 1)


@dataclass(frozen=True)
class Squeeze:
    """`x` without its axes of size 1: those listed in `axes`, or all if none are.

    A listed axis of another size is kept, without an error.
    """

    axes: Ints = ()

    def apply(self, shape: Shape) -> Shape:
        listed = {axis_within("axes", axis, max(len(shape), 1)) for axis in self.axes} or range(len(shape))
        kept: list[Dim] = []
        for axis, dim in enumerate(shape):
            if axis in listed and isinstance(dim, Symbol):
                detail = f"the rank would depend on whether {dim} is 1. List in axes only those of a known size."
                raise bad_attribute("axes", detail)
            if axis not in listed or dim != 1:
                kept.append(dim)
        return tuple(kept)

    @staticmethod
    def draw(draw: Draw) -> None:
        rank = len(draw.tensor("x", [draw.pick(dim, 1) for dim in draw.dims()]))
        draw.attr("axes", [], [0], [-1], list(range(0, rank, 2)))


@dataclass(frozen=True)
class Flatten:
    """`x` as a matrix of shape `[prod(x.shape[:axis]), prod(x.shape[axis:])]`.

    The result always has rank 2, unlike that of today's `paddle.flatten`. `axis` may not be negative.
    """

    axis: int = 1

    def apply(self, shape: Shape) -> Shape:
        if not 0 <= self.axis <= len(shape):
            raise bad_attribute("axis", f"axis must be from 0 to {len(shape)} for x {list(shape)}, but is {self.axis}.")
        return product(shape[: self.axis]), product(shape[self.axis :])

    @staticmethod
    def draw(draw: Draw) -> None:
        draw.attr("axis", *range(len(draw.tensor("x", draw.dims())) + 1))


class WithShape(NamedTuple):
    out: Movable
    xshape: Movable


def _forward(name: str, attributes: Any, **example: object) -> tuple[Operator, Operator]:
    example = {"x": [[[1.0, 2, 3], [4, 5, 6]]]} | example
    doc = inspect.cleandoc(attributes.__doc__)
    # Test vectors vary the attributes after the first only on request, since most kernels have just that one.
    unusual = [field.name for field in dataclasses.fields(attributes)[1:]]
    options = {"widen": False, "accuracy": EXACT, "example": example, "narrow_attributes": unusual}

    @operator(name=name, aliases=[f"paddle.{name}"], doc=doc, **options)
    def first(x: Movable, *, reshaping: attributes) -> Movable:
        return x.reshape(sizes(reshaping.apply(x.shape)))

    @first.shape
    def _(x: Spec, reshaping: Reshaping) -> Shape:
        return reshaping.apply(x.shape)

    doc += "\n\nThe second output, `xshape`, is empty and has the shape `[0, *x.shape]`, for the gradient to read."

    @operator(name=f"{name}2", aliases=[f"paddle.{name}2"], doc=doc, **options)
    def second(x: Movable, *, reshaping: attributes) -> WithShape:
        return WithShape(x.reshape(sizes(reshaping.apply(x.shape))), np.empty((0, *x.shape), x.dtype))

    @second.shape
    def _(x: Spec, reshaping: Reshaping) -> dict[str, Shape]:
        return {"out": reshaping.apply(x.shape), "xshape": (0, *x.shape)}

    first.cases(attributes.draw)
    second.cases(attributes.draw)
    return first, second


def _backward(name: str, attributes: Any, incoming: object) -> tuple[Operator, Operator]:
    attribute = dataclasses.fields(attributes)[0]
    optional: Any = dataclasses.make_dataclass("Ignored", [(attribute.name, attribute.type | None, None)], frozen=True)  # type: ignore[operator]

    def declare(forward: str, shape: str, **example: object) -> Any:
        doc = f"The gradient of `{forward}`: `out_grad` given the shape {shape}.\n\n`{attribute.name}` is ignored."
        name = f"{forward}_grad"
        return operator(
            name=name,
            aliases=[f"paddle.{name}"],
            doc=doc,
            output="x_grad",
            widen=False,
            accuracy=EXACT,
            example=example | {"out_grad": incoming},
        )

    def first(x: Anything, out_grad: Anything, *, ignored: optional) -> Anything:
        return out_grad.reshape(x.shape)

    def second(xshape: Anything, out_grad: Anything, *, ignored: optional) -> Anything:
        return out_grad.reshape(xshape.shape[1:])

    xshape = {"dtype": "float32", "shape": [0, 1, 2], "data": []}
    gradients = (
        declare(name, "`x.shape`", x=[[1, 2]])(first),
        declare(f"{name}2", "`xshape.shape[1:]`", xshape=xshape)(second),
    )
    gradients[0].shape(lambda x, out_grad: _refilled(x.shape, out_grad))
    gradients[1].shape(lambda xshape, out_grad: _refilled(_recorded_shape(xshape), out_grad))
    gradients[0].cases(lambda draw: draw.tensor("out_grad", draw.tensor("x", draw.dims())[::-1]))
    gradients[1].cases(lambda draw: draw.tensor("out_grad", draw.tensor("xshape", (0, *draw.dims()))[:0:-1]))
    return gradients


def _recorded_shape(xshape: Spec) -> Shape:
    if not xshape.ndim or xshape.shape[0] != 0:
        raise bad_input("xshape", f"xshape must have the shape [0, *x.shape], but has {list(xshape.shape)}.")
    return xshape.shape[1:]


def _refilled(shape: Shape, out_grad: Spec) -> Shape:
    if out_grad.size != product(shape):
        detail = f"out_grad has {out_grad.size} elements, but the forward input {list(shape)} has {product(shape)}."
        raise bad_input("out_grad", detail)
    return shape


reshape, reshape2 = _forward("reshape", Reshape, shape=[3, -1])
squeeze, squeeze2 = _forward("squeeze", Squeeze, axes=[0])
flatten, flatten2 = _forward("flatten", Flatten, axis=2)
reshape_grad, reshape2_grad = _backward("reshape", Reshape, [[5.0], [6]])
squeeze_grad, squeeze2_grad = _backward("squeeze", Squeeze, [5.0, 6])
flatten_grad, flatten2_grad = _backward("flatten", Flatten, [[5.0, 6]])


@operator(widen=False, accuracy=EXACT, example={"x": [1.0, 2], "axes": [0, -1]})
def unsqueeze(x: Movable, *, axes: Ints) -> Movable:
    """`x` with new axes of size 1, which stand at the places `axes` in the result."""
    return np.expand_dims(x, axes)


@unsqueeze.shape
def _(x: Spec, axes: Ints) -> Shape:
    rank = x.ndim + len(axes)
    new, old = set(distinct_axes("axes", axes, rank)), iter(x.shape)
    return tuple(1 if axis in new else next(old) for axis in range(rank))


@unsqueeze.cases
def _(draw: Draw) -> None:
    draw.attr("axes", [0], [-1], [len(draw.tensor("x", draw.dims())) + 1, 0])


@operator(widen=False, accuracy=EXACT, example={"x": [[[1.0], [2]]], "axes": [0, -1]})
def drop_axes(x: Movable, *, axes: Ints) -> Movable:
    """`x` without the axes in `axes`, each of which must have size 1.

    Unlike that of `squeeze`, the rank of the result never depends on a size.
    """
    return x.squeeze(axes)


@drop_axes.shape
def _(x: Spec, axes: Ints) -> Shape:
    dropped = distinct_axes("axes", axes, x.ndim)
    if any(x.shape[axis] != 1 for axis in dropped):
        raise bad_attribute("axes", f"each of the axes {list(axes)} must have size 1, but x is {list(x.shape)}.")
    return tuple(dim for axis, dim in enumerate(x.shape) if axis not in dropped)


@drop_axes.cases
def _(draw: Draw) -> None:
    axes = draw.attr("axes", [0], [-1], [-1, 0])
    draw.tensor("x", np.expand_dims(np.empty(draw.dims(), bool), axes).shape)
