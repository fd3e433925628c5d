"""A program as a plain list of calls, bound at the sizes of one set of inputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorpost_tensors.dims import Spec, sizes
from tensorpost_tensors.dtypes import NUMPY, Array
from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.values import Formatted, spec_of

from .. import formats
from ..core.wiring import Link, scatter
from ..programs import Program
from ..programs.nodes import Node


class Unrolled(NamedTuple):
    """`specs` describes every value, in the order in which they come to be. `tensors` are the inputs and constants."""

    nodes: Sequence[Node]
    links: Sequence[Link]
    specs: dict[str, Spec]
    tensors: dict[str, Any]

    def given(self) -> dict[str, Array]:
        return {
            name: formats.to_plain(tensor, name) if isinstance(tensor, Formatted) else tensor
            for name, tensor in self.tensors.items()
        }


def blank(spec: Spec) -> Array:
    """Zeros that take no memory."""
    return np.broadcast_to(np.zeros((), NUMPY[spec.dtype]), sizes(spec.shape))


def unrolled(program: Program, inputs: object, wanted: Sequence[str]) -> Unrolled:
    """Nothing large is computed, so a size or a branch that depends on computed data is refused."""
    tensors = program.graph.constants | program.read_inputs(inputs)[0]
    # A sparse tensor may be huge once it is dense, so that waits until the verdict is admitted.
    values = {name: blank(spec_of(each)) for name, each in tensors.items() if formats.is_sparse(spec_of(each).format)}
    try:
        walked = list(program.walk(inputs, values, wanted))
    except InvalidRequest as refusal:
        if "not known yet" in refusal.detail:
            refusal.detail += " A verdict needs every size and branch beforehand: judge the program in parts."
        raise
    needed = {*wanted, *(name for node, _ in walked for name in node.reads)}
    tensors = {name: tensor for name, tensor in tensors.items() if name in needed}
    specs = {name: spec_of(tensor)._replace(format=None) for name, tensor in tensors.items()}
    for node, call in walked:
        specs |= scatter(node.outputs, call.outputs)
    for name in wanted:
        if name not in specs:
            raise InvalidRequest(f"with these inputs no node gives the value {quote(name)}.", code="missing_input")
    links = [Link(call, node.inputs, node.outputs) for node, call in walked]
    return Unrolled([node for node, _ in walked], links, specs, tensors)
