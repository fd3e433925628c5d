"""When each node of a program is worked out: once, while a run is planned, or in one of the run's stages.

Most programs have one stage. A node whose attribute or `when` comes from computed data cannot be bound until that data
is there, so it starts another, which is planned and admitted in its turn.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ..operators.sizes import shape
from .graph import Graph
from .nodes import Node

MOST_EARLY_ELEMENTS = 256
_NEVER = 2**62


class Timing(NamedTuple):
    """`fixed` nodes read only constants, and run once. `early` ones work out sizes, and run while planning."""

    fixed: set[Node]
    early: set[Node]
    stages: dict[Node, int]


def time_nodes(graph: Graph) -> Timing:
    timing, deciding = Timing(set(), set(), {}), _deciding_values(graph)
    fixed, from_sizes = set(graph.constants), set(graph.constants)
    described_in: dict[str, int] = {}  # the stage whose planning gives a value's spec
    known_in = dict.fromkeys([*graph.placeholders, *graph.constants], 0)  # the first that can read its data
    for node in graph.nodes:
        decides = not deciding.isdisjoint(node.writes)
        if fixed.issuperset(node.reads) and not (decides or node.dimensions or node.deciders):
            timing.fixed.add(node)
            fixed.update(node.writes)
            continue
        stage = max(
            [0]
            + [described_in.get(name, 0) for name in (*node.reads, *node.writes)]
            + [known_in[name] for name in node.deciders]
        )
        # A small value that follows from sizes alone is worked out early too, since that spares a kernel in each run.
        follows_sizes = node.operator is shape or from_sizes.issuperset(node.reads)
        is_early = graph.shared.isdisjoint(node.writes) and (
            node.operator is shape
            or (
                (decides or follows_sizes)
                and _are_small(graph, [*node.reads, *node.writes])
                and all(known_in.get(name, _NEVER) <= stage for name in node.reads)
            )
        )
        timing.stages[node] = stage
        described_in |= dict.fromkeys(node.writes, stage)
        known_in |= dict.fromkeys(node.writes, stage + (not is_early))
        if is_early:
            timing.early.add(node)
            from_sizes.update(node.writes if follows_sizes else ())
    return timing


def _deciding_values(graph: Graph) -> set[str]:
    """Those that feed an attribute or a `when`, and the small values that they are made from."""
    deciding: set[str] = set()
    for node in reversed(graph.nodes):
        deciding.update(node.deciders)
        if not deciding.isdisjoint(node.writes) and node.operator is not shape and _are_small(graph, node.reads):
            deciding.update(node.reads)
    return deciding


def _are_small(graph: Graph, names: Sequence[str]) -> bool:
    counts = (graph.specs[name].size if name in graph.specs else None for name in names)
    return all(isinstance(count, int) and count <= MOST_EARLY_ELEMENTS for count in counts)
