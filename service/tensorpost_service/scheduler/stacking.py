"""Joining the tensors of several calls along a program's batch dimension, and parting the results again."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tensorpost_kernels.operators import sizes
from tensorpost_kernels.programs.graph import Graph
from tensorpost_tensors.dims import Shape, Spec, Symbol
from tensorpost_tensors.dtypes import Array
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.names import suggest

Axes = Mapping[str, int]
"""For each tensor that has the batch dimension, its axis."""

_MOST_COMPARED_BYTES = 4096


def input_axes(inputs: Mapping[str, Spec], batch: str) -> Axes:
    shapes = {name: spec.document()["shape"] for name, spec in inputs.items()}
    return {name: shape.index(batch) for name, shape in shapes.items() if batch in shape}


def check_batch(description: Mapping[str, Any], batch: str) -> None:
    """Refuse a batch dimension along which a program's calls could never be joined and parted."""
    inputs, outputs = description["inputs"], description["outputs"]
    named = {dim for spec in inputs.values() for dim in spec["shape"] if isinstance(dim, str)}
    if batch not in named:
        hint = suggest(batch, sorted(named)) if named else "Name one in the placeholders, or export it as dynamic."
        raise InvalidRequest(f"no input has a dimension named {quote(batch)}. {hint}".strip(), "batch")
    for name, spec in (*inputs.items(), *outputs.items()):
        shape = [None] if spec["shape"] is None else spec["shape"]  # not even its rank is known before a run
        lacks_it = name not in inputs and all(isinstance(dim, int) or dim in named - {batch} for dim in shape)
        if lacks_it or shape.count(batch) > 1:
            raise InvalidRequest(
                f"{quote(name)} has the shape {quote(shape)}, but needs {quote(batch)} exactly once for calls to be "
                "told apart in it. Put the program without a batch dimension.",
                "batch",
            )


def mixing_warnings(graph: Graph, batch: str) -> list[str]:
    """A warning of the first node that turns all rows into one result. Mixing that keeps the shape cannot be seen."""

    def shapes(names: Sequence[str]) -> list[Shape]:
        return [graph.specs[name].shape for name in names if name in graph.specs]

    def has_lost_rows(shape: Shape) -> bool:
        return all(isinstance(dim, int) or dim.name not in (None, batch) for dim in shape)

    for node in graph.nodes:
        reads_rows = node.operator is not sizes.shape and any(Symbol(batch) in shape for shape in shapes(node.reads))
        if reads_rows and any(map(has_lost_rows, shapes(node.writes))):
            return [
                f"nodes[{node.index}] ({node.name or node.operator.name}) takes one result from all rows along "
                f"{quote(batch)}, as dynamic quantisation does. In a batch, a caller's outputs would depend on the "
                "other callers' inputs. To avoid that, put the program without a batch dimension."
            ]
    return []


def likeness(tensors: Mapping[str, Any], axes: Axes) -> Hashable:
    """What calls must share to be joined: all other sizes, and the very values of the inputs that have no batch axis.

    Large values are alike only as one object, which a stored tensor is. None is for a call that joins no other.
    """
    parts: list[Hashable] = []
    for name, tensor in sorted(tensors.items()):
        if not isinstance(tensor, np.ndarray):
            return None
        if (axis := axes.get(name)) is not None:
            parts.append((name, tensor.shape[:axis], tensor.shape[axis + 1 :]))
        else:
            parts.append(
                (name, tensor.shape, tensor.tobytes() if tensor.nbytes <= _MOST_COMPARED_BYTES else id(tensor))
            )
    return tuple(parts)


def stack(calls: Sequence[Mapping[str, Array]], axes: Axes) -> dict[str, Array]:
    return {
        name: np.concatenate([call[name] for call in calls], axes[name]) if name in axes else tensor
        for name, tensor in calls[0].items()
    }


def output_axes(alone: Mapping[str, Spec], together: Mapping[str, Spec], rows: int, all_rows: int) -> Axes | None:
    """Where each output grew from one call's rows to those of all, if each did so along exactly one axis.

    Real sizes are compared because a program's description loses a dimension's name in arithmetic on shapes.
    """
    axes = {}
    for name, spec in alone.items():
        other = together[name]
        if spec.format or spec.ndim != other.ndim:
            return None
        grown = {pair: axis for axis, pair in enumerate(zip(spec.shape, other.shape, strict=True))}
        if (rows, all_rows) not in grown or sum(a != b for a, b in zip(spec.shape, other.shape, strict=True)) != 1:
            return None
        axes[name] = grown[rows, all_rows]
    return axes


def unstack(results: Mapping[str, Array], axes: Axes, rows: Sequence[int]) -> list[dict[str, Array]]:
    """Each call's part as a copy, so that a slow reader does not keep the whole batch in memory."""
    return [
        {name: results[name][(slice(None),) * axis + (slice(start, end),)].copy() for name, axis in axes.items()}
        for start, end in pairwise(accumulate(rows, initial=0))
    ]
