"""Geometry that many shape rules share. Any dimension here may be a name."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from tensorpost_tensors.dims import Dim, Shape, Spec, Symbol, differ
from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.errors import InvalidRequest, quote


def bad_input(name: str, detail: str) -> InvalidRequest:
    """The error for an input whose shape breaks a rule."""
    return InvalidRequest(detail, f"inputs.{name}", code="invalid_shape")


def bad_attribute(name: str, detail: str) -> InvalidRequest:
    """The error for an attribute whose value breaks a rule."""
    return InvalidRequest(detail, f"attrs.{name}", code="invalid_attribute")


def broadcast(shapes: Mapping[str, Shape]) -> Shape:
    """The shape to which the named inputs broadcast, as in NumPy."""
    result: Shape = ()
    for name, shape in shapes.items():
        shorter, longer = (shape, result) if len(shape) < len(result) else (result, shape)
        if shorter == longer[len(longer) - len(shorter) :]:  # as is usual
            result = tuple(longer)
            continue
        rank = len(longer)
        pairs = list(zip(with_rank(result, rank), with_rank(shape, rank), strict=True))
        if any(a != b and a != 1 and b != 1 for a, b in pairs):
            listed = " and ".join(f"{key} {list(value)}" for key, value in shapes.items())
            raise bad_input(name, f"{listed} do not broadcast. Counted from the last axis, sizes must be equal or 1.")
        result = tuple(_broadcast_dim(a, b) for a, b in pairs)
    return result


def _broadcast_dim(a: Dim, b: Dim) -> Dim:
    if a == b or b == 1:
        return a
    if a == 1 or isinstance(b, int):
        return b
    return a if isinstance(a, int) else Symbol()  # of two names, either may turn out to be 1


def with_rank(shape: Shape, rank: int) -> Shape:
    """`shape` with leading axes of size 1, as broadcasting sees it."""
    return (1,) * (rank - len(shape)) + shape


def require_broadcasts_to(name: str, tensor: Spec, target: Shape) -> None:
    """Refuse an input that does not broadcast to `target`, or would enlarge it."""
    trailing = zip(reversed(tensor.shape), reversed(target), strict=False)
    if tensor.ndim > len(target) or any(dim != 1 and dim != wanted for dim, wanted in trailing):
        raise bad_input(
            name,
            f"{name} {list(tensor.shape)} does not broadcast to {list(target)}. "
            "Counted from the last axis, each of its sizes must be the same or 1.",
        )


def require_shape(name: str, tensor: Spec, shape: Shape, reason: str) -> None:
    """Refuse an input whose shape is not `shape`. `reason` completes "must have shape [...], ..."."""
    if differ(tensor.shape, shape):
        raise bad_input(name, f"{name} must have shape {list(shape)}, {reason}, but has {list(tensor.shape)}.")


def axis_within(name: str, axis: int, rank: int) -> int:
    """The axis that the attribute `name` gives, counted from the front."""
    if not -rank <= axis < rank:
        legal = f"must be from {-rank} to {rank - 1}" if rank else "does not exist"
        raise bad_attribute(name, f"axis {axis} {legal} in a tensor of rank {rank}.")
    return axis % rank


@lru_cache(maxsize=256)
def distinct_axes(name: str, axes: tuple[int, ...] | range, rank: int) -> tuple[int, ...]:
    """As `axis_within`, for a list in which no axis may stand twice."""
    counted = tuple(axis_within(name, axis, rank) for axis in axes)
    if len(set(counted)) != len(counted):
        raise bad_attribute(name, f"{name} {quote(list(axes))} names one axis twice at rank {rank}. Name each once.")
    return counted


def with_dim(shape: Shape, axis: int, dim: Dim) -> Shape:
    """`shape` with another size along one axis."""
    return (*shape[:axis], dim, *shape[axis + 1 :])


def known_dim(*dims: Dim) -> Dim:
    """Of dimensions that must be equal, the one that says most."""
    return next((dim for dim in dims if isinstance(dim, int)), dims[0])


def require_rank(name: str, tensor: Spec, rank: int, *, or_more: bool = False) -> None:
    if tensor.ndim < rank or (tensor.ndim > rank and not or_more):
        wanted = f"{rank} or more" if or_more else rank
        raise bad_input(name, f"{name} must have rank {wanted}, but has shape {list(tensor.shape)}.")


def require_length(name: str, values: Sequence[object], *lengths: int) -> None:
    """Refuse a list attribute that has none of these lengths."""
    if len(values) not in lengths:
        wanted = " or ".join(map(str, lengths))
        raise bad_attribute(name, f"{name} must have {wanted} entries, but got {quote(list(values))}.")


def require_at_least(name: str, values: Sequence[Dim], least: int) -> None:
    if any(value < least for value in values):
        raise bad_attribute(name, f"each entry of {name} must be {least} or more, but got {quote(list(values))}.")


def require_indices(name: str, indices: Array, start: int, stop: int) -> None:
    """Refuse an input that holds an index outside `range(start, stop)`. Unlike the other rules, this needs data."""
    if indices.size and not start <= int(indices.min()) <= int(indices.max()) < stop:
        stray = int(indices.max() if int(indices.max()) >= stop else indices.min())
        legal = f"each must be from {start} to {stop - 1}" if stop else "the axis is empty"
        raise InvalidRequest(f"{name} holds the index {stray}, but {legal}.", f"inputs.{name}", code="invalid_data")
