"""Layer norm, RMS norm, log-softmax, GELU and SiLU, as exporters spell them out."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from ..builder import Builder
from ..table import fuses
from ..translations.norms import log_probabilities, standardised
from ..values import Node, Value
from .matching import either_way, is_near, number, operands, scaled, shifted, source, unwidened


def _mean_of(value: Value) -> tuple[Value, int] | None:
    """If the value is a mean over the last axes of another: that, and the first of those axes."""
    node = value.made_by("reduce_mean")
    if not node or not node.is_plain or not node.attr("keep_dim") or node.attr("reduce_all") or value.dims is None:
        return None
    axes = sorted(axis % max(value.rank, 1) for axis in node.attr("dim"))
    return (node.inputs["x"], axes[0]) if axes and axes == list(range(axes[0], value.rank)) else None


def _normalised(g: Builder, x: Value, root: Value) -> Any:
    """`x / root` as a norm, if `root` is `sqrt(mean(x^2) + epsilon)`."""
    mean, epsilon = shifted(source(root, "sqrt") or x)
    if not root.made_by("sqrt") or epsilon is None or epsilon < 0 or not (found := _mean_of(mean)):
        return None
    squares, axis = found
    base = next((a for a, b in operands(squares, "mul") if a is b), None)
    if base is None or (base is not x and unwidened(base) is not unwidened(x)):
        return None
    if (difference := x.made_by("sub")) and _mean_of(difference.operands[1]) == (difference.operands[0], axis):
        return standardised(g, difference.operands[0], axis, epsilon)
    return g.op("rms_norm", x, begin_norm_axis=axis, epsilon=epsilon)


@fuses("realdiv")
def norm_by_division(g: Builder, node: Node) -> Any:
    return _normalised(g, *node.operands)


@fuses("mul")
def norm_by_reciprocal(g: Builder, node: Node) -> Any:
    for x, factor in either_way(node):
        if (inverse := factor.made_by("realdiv")) and number(*inverse.operands) == 1:
            return _normalised(g, x, inverse.operands[1])
    return None


def _again(g: Builder, norm: Node, **changes: Value) -> Any:
    results = g.op(norm.operator.name, **(norm.inputs | changes), **norm.attrs)
    return results[0] if isinstance(results, tuple) else results


@fuses("cast")
def norm_between_casts(g: Builder, node: Node) -> Any:
    """Our norms work in float32 anyway."""
    norm = node.inputs["x"].made_by("layer_norm", "rms_norm")
    x = unwidened(norm.inputs["x"]) if norm else None
    return _again(g, norm, x=x) if norm and x and x.dtype == node.attrs["out_dtype"] != norm.inputs["x"].dtype else None


@fuses("mul", "add")
def norm_parameters(g: Builder, node: Node) -> Any:
    port = "scale" if node.operator.name == "mul" else "bias"
    for normal, parameter in either_way(node):
        norm = normal.made_by("layer_norm", "rms_norm")
        if not norm or port not in norm.operator.inputs or {port, "bias"} & norm.inputs.keys() or not parameter.fixed:
            continue
        fits = normal.dims is not None and parameter.dims == normal.dims[norm.attr("begin_norm_axis") :]
        if fits and all(other.dtype == parameter.dtype for other in norm.operands):
            return _again(g, norm, **{port: parameter.reshape([-1])})
    return None


@fuses("sub")
def log_softmax(g: Builder, node: Node) -> Value | None:
    shifted, logarithm = node.operands
    total, difference = (source(logarithm, "log") or shifted).made_by("reduce_sum"), shifted.made_by("sub")
    if not total or not difference or source(total.inputs["x"], "exp") is not shifted or not total.is_plain:
        return None
    x, largest = difference.operands[0], difference.operands[1].made_by("reduce_max")
    if not largest or largest.inputs["x"] is not x or len(axes := total.attr("dim")) != 1:
        return None
    settings = [[each.attr(key) for key in ("dim", "keep_dim", "reduce_all")] for each in (total, largest)]
    return log_probabilities(g, x, axes[0]) if settings == [[axes, True, False]] * 2 else None


@fuses("mul")
def silu(g: Builder, node: Node) -> Any:
    return next((g.op("silu", x) for x, gate in either_way(node) if source(gate, "sigmoid") is x), None)


def _three_factors(node: Node) -> Iterator[tuple[Value, ...]]:
    for outer, inner in either_way(node):
        if product := inner.made_by("mul"):
            yield from itertools.permutations([outer, *product.operands])


@fuses("mul")
def gelu(g: Builder, node: Node) -> Any:
    """`0.5 * x * (1 + erf(x / sqrt(2)))`, or the same with `tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))`."""
    for half, x, gate in _three_factors(node):
        if number(half, x) != 0.5:
            continue
        curve, one = shifted(gate)
        inner, factor = scaled(source(curve, "erf", "tanh") or curve)
        if one == 1 and curve.made_by("erf") and inner is x and is_near(factor, math.sqrt(0.5), x):
            return g.op("gelu", x)
        if one == 1 and curve.made_by("tanh") and is_near(factor, math.sqrt(2 / math.pi), x) and _is_cubic(inner, x):
            return g.op("gelu", x, approximate=True)
    return None


def _is_cubic(value: Value, x: Value) -> bool:
    for linear, term in operands(value, "add"):
        cube, factor = scaled(term)
        if linear is x and is_near(factor, 0.044715, x) and cube.made_by("mul") and cube.node:
            return any(all(each is x for each in factors) for factors in _three_factors(cube.node))
    return False
