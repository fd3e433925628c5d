"""Running a program in its own dtypes and in float64 side by side, to find the nodes at which the two part."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.dtypes import NAMES, Array, convert, is_float, widen
from tensorpost_tensors.errors import TensorpostError

from ..core.binding import Call
from ..core.reference import evaluate, run_reference
from ..core.wiring import at_node, gather, scatter
from ..programs import Program

_GROWTH, _NOISE = 3, 2**-20


class Drift(NamedTuple):
    """How far one value is from its float64 twin."""

    node: str
    op: str
    value: str
    dtype: str
    error: float
    """The largest difference among finite elements, as a share of `largest`."""
    inherited: float
    """The largest error of the node's inputs, and at least 1 if they have lost elements."""
    largest: float
    """The twin's largest finite magnitude."""
    lost: int
    """How many elements are infinite or NaN, where the twin's are finite."""
    overflows: bool
    """Whether it has such elements although the node's inputs had none."""

    @property
    def grows(self) -> bool:
        return self.error > max(_GROWTH * self.inherited, _NOISE)


def drifts(program: Program, inputs: Mapping[str, Any]) -> Iterator[Drift]:
    """One for each result of each node, in order."""
    values: dict[str, Any] = {}
    twins: dict[str, Array] = {}
    found: dict[str, Drift] = {}
    last_reader = {name: node for node in program.graph.nodes for name in node.needs}
    for node, call in program.walk(inputs, values):
        with at_node(node.index, node.name):
            results = scatter(node.outputs, run_reference(call, gather(node.inputs, values)))
        wide = {name: twins[name] if name in twins else _wide(values[name]) for name in node.reads}
        exact = _exact(call, gather(node.inputs, wide), lambda outputs: scatter(node.outputs, outputs))  # noqa: B023
        before = [found[name] for name in node.reads if name in found]
        had_lost = any(each.lost for each in before)
        inherited = max([float(had_lost), *(each.error for each in before)])
        for name, result in results.items():
            # Where the data decides a size, the two may not even agree on that. The twin then starts afresh.
            twin = exact[name] if name in exact and exact[name].shape == result.shape else result
            values[name], twins[name] = result, _wide(twin)
            error, largest, lost = _compared(widen(result).astype(np.float64), twins[name].astype(np.float64))
            place = (node.name or f"nodes[{node.index}]", node.operator.name, name, NAMES[result.dtype])
            found[name] = Drift(*place, error, inherited, largest, lost, lost > 0 and not had_lost)
            yield found[name]
        for name in node.reads:
            if last_reader[name] is node and name not in node.deciders and twins.pop(name, None) is not None:
                del values[name]


def _wide(array: Array) -> Array:
    return convert(array, "float64") if is_float(NAMES[array.dtype]) else array


def _exact(call: Call, inputs: dict[str, Any], named: Callable[[Any], dict[str, Any]]) -> dict[str, Array]:
    """A node's results from float64 inputs, unrounded. There are none if only the real run's data suits the node."""
    if call.operator.name == "bitcast":
        return {}
    if call.operator.name == "cast" and is_float(call.attrs["out_dtype"]):
        return named({"out": convert(inputs["x"], "float64")})
    try:
        results = named(evaluate(call, inputs))
    except (TensorpostError, ValueError):
        return {}
    specs = named(call.outputs)
    return {
        name: convert(np.asarray(x), "float64" if is_float(specs[name].dtype) else specs[name].dtype)
        for name, x in results.items()
    }


def _compared(actual: Array, exact: Array) -> tuple[float, float, int]:
    is_finite = np.isfinite(exact)
    both = is_finite & np.isfinite(actual)
    largest = float(np.abs(exact[is_finite]).max(initial=0))
    error = float(np.abs(actual[both] - exact[both]).max(initial=0))
    return error / (largest or 1), largest, int(is_finite.sum() - both.sum())
