"""The one kernel that runs any chain of elementwise formulas, and so any copy, on tensors of any strides."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tensorpost_kernels.codegen.expressions import Chain, Expression, Source
from tensorpost_kernels.codegen.formulas import FORMULAS, declined
from tensorpost_kernels.codegen.ir import Value
from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.core.wiring import Link, scatter
from tensorpost_kernels.operators.scales import FLOAT_CODES
from tensorpost_tensors.dtypes import ALL, DType

from ..families import builds
from ..language import VECTOR_BYTES, Kernel, Strided, places
from ..recording import Recording, Tensor

_IDENTITY = Expression((), (Source(False, 0),))


def record_chain(
    recording: Recording, links: Sequence[Link], values: Mapping[str, Any], wanted: Sequence[str]
) -> dict[str, Tensor]:
    """The `wanted` values of elementwise calls that have one shape, from a single kernel."""
    chain = Chain(values)
    for link in links:
        chain.add_link(link)
    specs = {name: spec for link in links for name, spec in link.named(link.call.outputs).items()}
    results = {name: Tensor.like(specs[name]) for name in wanted}
    operands: Sequence[tuple[Any, tuple[int, ...]]] = chain.operands
    inputs = [(x if isinstance(x, Tensor) else recording.constant(x)).reshape(*shape) for x, shape in operands]
    evaluate(recording, chain.expression(wanted), inputs, list(results.values()))
    return results


@builds("elementwise", *(operator.name for operator in FORMULAS), dtypes=ALL + FLOAT_CODES, declines=declined)
def _build(recording: Recording, call: Call, inputs: Mapping[str, Any]) -> dict[str, Tensor]:
    link = Link.of(call)
    return record_chain(recording, [link], scatter(link.reads, inputs), list(call.outputs))


def copy(recording: Recording, target: Tensor, source: Tensor) -> None:
    """With broadcasting, and with a cast if the dtypes differ."""
    if target.dtype == source.dtype:
        target, source = target.bits, source.bits
    evaluate(recording, _IDENTITY, [source], [target])


def whole(recording: Recording, tensor: Tensor, dtype: DType | None = None) -> Tensor:
    """The tensor in a block of its own and in C order. It is copied only if need be."""
    if tensor.is_whole and dtype in (None, tensor.dtype):
        return tensor
    copy(recording, out := Tensor.empty(tensor.shape, dtype or tensor.dtype), tensor)
    return out


def evaluate(recording: Recording, expression: Expression, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    tensors = _with_fewest_axes([*(tensor.broadcast(outputs[0].shape) for tensor in inputs), *outputs])
    (*outer, length), moving = tensors[0].shape, tuple(tensor.strides[-1] != 0 for tensor in tensors)
    lanes = vector_lanes([tensor for tensor in tensors if tensor.strides[-1]] or tensors)
    walks, shape = tuple(map(Strided.of, tensors)), (*outer, length // lanes)
    _map(
        recording,
        math.prod(shape),
        walks[: len(inputs)],
        walks[len(inputs) :],
        shape,
        expression=expression,
        moving=moving,
        lanes=lanes,
    )


def vector_lanes(tensors: Sequence[Tensor]) -> int:
    """As many as fill a vector, if each tensor's last axis can be cut into aligned vectors. Otherwise one."""
    lanes = VECTOR_BYTES // max(tensor.itemsize for tensor in tensors)
    steps = (step for tensor in tensors for step in (tensor.offset, tensor.shape[-1], *tensor.strides[:-1]))
    return 1 if any(tensor.strides[-1] != 1 for tensor in tensors) or any(step % lanes for step in steps) else lanes


def _with_fewest_axes(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Tensors of one shape, with neighbouring axes merged where all allow it. At least one axis is left."""
    extents: list[int] = []
    steps: list[tuple[int, ...]] = []
    for extent, *strides in zip(tensors[0].shape, *(tensor.strides for tensor in tensors), strict=True):
        if extent > 1:
            if steps and steps[-1] == tuple(extent * stride for stride in strides):
                extent, _ = extent * extents.pop(), steps.pop()
            extents.append(extent)
            steps.append(tuple(strides))
    by_tensor = zip(*steps or [(1,) * len(tensors)], strict=True)
    return [replace(x, shape=(*extents,) or (1,), strides=own) for x, own in zip(tensors, by_tensor, strict=True)]


@Kernel
def _map(
    inputs: tuple[Strided, ...],
    outputs: tuple[Strided, ...],
    shape: tuple[Value, ...],
    *,
    expression: Expression,
    moving: tuple[bool, ...],
    lanes: int,
) -> None:
    """Neighbouring threads take neighbouring vectors. `moving` tells which operands change along the last axis."""
    for *outer, vector in places(shape):
        place = [*outer, vector * lanes]
        operands = [x.memory.load(x.at(place), lanes if moves else 1) for x, moves in zip(inputs, moving, strict=False)]
        results = expression.evaluate([operand.spread(lanes) for operand in operands])
        for output, value in zip(outputs, results, strict=True):
            output.memory.store(output.at(place), value)
