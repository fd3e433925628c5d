"""Going through a program node by node, for callers who evaluate each node in their own way."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tensorpost_tensors.dims import Spec
from tensorpost_tensors.dtypes import convert
from tensorpost_tensors.errors import InvalidRequest, quote

from ..core.binding import Call
from ..core.wiring import at_node, gather, scatter
from ..operators.sizes import shape
from .facts import Known, evaluate_early
from .nodes import Node, is_true


def walk(
    nodes: Sequence[Node], early: set[Node], specs: dict[str, Spec], sizes: Mapping[str, int], values: dict[str, Any]
) -> Iterator[tuple[Node, Call]]:
    """`specs` and `values` start with the placeholders and constants. It fills in early nodes that are skipped."""
    for node in nodes:
        with at_node(node.index, node.name):
            if unknown := [name for name in node.deciders if name in specs and name not in values]:
                raise InvalidRequest(f"its sizes depend on the data of {quote(unknown[0])}, which is not known yet.")
            if node.when is not None and not is_true(values.get(node.when)):
                continue
            if absent := [name for name in node.needs if name not in specs]:
                raise InvalidRequest(f"no node has written the value {quote(absent[0])}.", code="missing_input")
            fed = {key: values[name] for key, name in node.fed.items()}
            call = node.bind(gather(node.inputs, specs), node.changing_attrs(sizes, fed))
            specs |= scatter(node.outputs, call.outputs)
        yield node, call
        if node in early and not values.keys() >= set(node.writes):
            facts = {
                name: specs[name] if node.operator is shape else Known.of(convert(values[name], specs[name].dtype))
                for name in node.reads
            }
            values |= scatter(node.outputs, evaluate_early(call, gather(node.inputs, facts)))
