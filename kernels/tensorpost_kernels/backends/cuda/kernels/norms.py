"""The norms, `softmax` and `dynamic_quant`. Each makes a few passes over a row, all but the first from the cache."""

import math
from collections.abc import Mapping

from tensorpost_kernels.codegen import functions
from tensorpost_kernels.codegen.formulas import to_int8
from tensorpost_kernels.codegen.ir import Value, intrinsic, larger, select
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.operators.quantization import FLAT_SPAN

from ..families import SINGLES, builds
from ..language import Kernel, Memory
from ..recording import Recording, Tensor
from .rows import Row, Rows, Team, along


def _outputs(call: Call) -> dict[str, Tensor]:
    return {name: Tensor.like(spec) for name, spec in call.outputs.items()}


@builds("norms", "layer_norm", "rms_norm", "add_rms_norm")
def _build_norm(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    outputs, rank = _outputs(call), len(inputs["x"].shape)
    tensors = [
        *map(inputs.get, ("x", "residual", "scale", "bias")),
        outputs.get("y", outputs.get("out")),
        outputs.get("sum"),
    ]
    others = outputs.get("mean"), outputs.get("variance"), float(call.attrs["epsilon"])
    axes = range(call.attrs["begin_norm_axis"] % rank, rank)
    along(_normalize, recording, tensors, axes, *others, centres=call.operator.name == "layer_norm")
    return outputs


@Kernel
def _normalize(
    rows: Rows,
    x: Memory,
    residual: Memory | None,
    scale: Memory | None,
    bias: Memory | None,
    out: Memory | None,
    sums: Memory | None,
    means: Memory | None,
    variances: Memory | None,
    epsilon: Value,
    *,
    team: Team,
    centres: bool,
) -> None:
    """A first pass guesses the mean, and the next ones measure from the guess, so that a large mean does not cancel."""
    row = Row(rows, team)

    def given(column: Value) -> Value:
        return row.reader(x)(column) + row.reader(residual)(column) if residual else row.reader(x)(column)

    def distance(column: Value) -> Value:
        return given(column) - guess if centres else given(column)

    guess = row.mean(given) if centres else 0.0
    variance = row.mean(lambda column: distance(column) * distance(column))
    if centres:
        offset = row.mean(distance)
        variance, correction = larger(0, variance - offset * offset), select(offset.is_nan(), 0, offset)
        row.write_one(means, guess + correction)
    factor = 1 / intrinsic("sqrt", variance + epsilon)

    def normalized(column: Value) -> Value:
        value = (distance(column) - correction if centres else distance(column)) * factor
        value = value * scale.read(column, row.lanes) if scale else value
        return value + bias.read(column, row.lanes) if bias else value

    row.write_one(variances, variance)
    row.write(sums, given)
    row.write(out, normalized)


@builds("softmax", "softmax")
def _build_softmax(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    outputs, axis = _outputs(call), call.attrs["axis"] % max(len(inputs["x"].shape), 1)
    along(_softmax, recording, [inputs["x"], outputs["out"]], range(axis, axis + 1))
    return outputs


@Kernel
def _softmax(rows: Rows, x: Memory, out: Memory, *, team: Team) -> None:
    row = Row(rows, team)
    largest = row.fold("max", given := row.reader(x))
    factor = 1 / row.fold("sum", lambda column: functions.raised_exp(given(column) - largest))
    row.write(out, lambda column: functions.raised_exp(given(column) - largest) * factor)


@builds("quantisers", "dynamic_quant", dtypes=(*SINGLES, "int8"))
def _build_quantizer(recording: Recording, call: Call, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    outputs, rank = _outputs(call), len(inputs["x"].shape)
    tensors, others = [inputs["x"], outputs.get("out")], (outputs.get("scale"), outputs.get("offset"))
    along(_quantize, recording, tensors, range(rank - 1, rank), *others, asymmetric=call.attrs["asymmetric"])
    return outputs


@Kernel
def _quantize(
    rows: Rows,
    x: Memory,
    out: Memory | None,
    scales: Memory | None,
    offsets: Memory | None,
    *,
    team: Team,
    asymmetric: bool,
) -> None:
    row = Row(rows, team)
    given = row.reader(x)
    high = span = row.fold("max", given if asymmetric else lambda column: abs(given(column)))
    if asymmetric:
        span = high - (low := row.fold("min", given)) + 0  # adding 0 settles the sign when both are zeros
    scale, is_flat = span / (255 if asymmetric else 127), span <= FLAT_SPAN
    offset = select(is_flat, 0, -(high + low) / (2 * scale)) if asymmetric else 0.0
    row.write_one(scales, scale)
    if isinstance(offset, Value):
        row.write_one(offsets, offset)
    row.write(out, lambda column: to_int8(given(column) / select(is_flat, math.inf, scale) + offset))
