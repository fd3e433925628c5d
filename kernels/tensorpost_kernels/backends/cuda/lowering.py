"""A region of a program as work on the card: recorded once, and replayed as a CUDA graph."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import pairwise

import numpy as np

from tensorpost_kernels.codegen.formulas import FORMULAS
from tensorpost_kernels.codegen.fusion import group_nodes, trait_of
from tensorpost_kernels.core.wiring import Link, Wires, at_node, gather
from tensorpost_kernels.runtime.cache import BoundedCache
from tensorpost_kernels.runtime.jobs import checkpoint
from tensorpost_tensors.cached import cached
from tensorpost_tensors.dims import size

from ..regions import Buffers, Lap, Region
from .card import Card
from .device import Buffer, Device
from .families import BUILDERS
from .kernels.elementwise import record_chain
from .recording import Block, Recording, Step, Tensor

_KEPT_GRAPHS = 4
_BYTES_PER_STEP = 4096


class _Recorded:
    """A region's steps for each group. A run gives an address to each block in `outside`, and to one workspace."""

    def __init__(self, recording: Recording, region: Region, groups: Sequence[Sequence[int]], gives: list[str]) -> None:
        outline, calls, specs = region
        device, steps = recording.device, recording.steps
        values = {name: Tensor.like(spec) for name, spec in zip(outline.takes, specs, strict=True)}
        taken = [tensor.block for tensor in values.values()]
        values |= {name: Tensor.of(outline.constants.derive(name, device, device.upload)) for name in outline.fixed}
        group_of = {place: number for number, places in enumerate(groups) for place in places}
        wanted = {name: {-1} for name in gives}
        for place, node in enumerate(outline.nodes):
            for name in node.reads:
                wanted.setdefault(name, set()).add(group_of[place])
        self.groups: list[list[Step]] = []
        for number, places in enumerate(groups):
            checkpoint()
            links = [Link(calls[at], outline.nodes[at].inputs, outline.nodes[at].outputs) for at in places]
            first, (call, reads, _) = len(steps), links[0]
            if len(links) > 1:
                written = (name for at in places for name in outline.nodes[at].writes)
                values |= record_chain(
                    recording, links, values, [n for n in written if wanted.get(n, set()) - {number}]
                )
            else:
                outputs = BUILDERS[call.operator].build(recording, call, gather(reads, values))
                values |= links[0].named({port: outputs[port] for port in call.outputs})
            self.groups.append(steps[first:])
        self.results = {name: values[name] for name in gives}
        blocks = dict.fromkeys(tensor.block for tensor in self.results.values())
        self.fresh = [block for block in blocks if block not in taken and not block.allocation]
        self.outside = [*taken, *self.fresh]
        self.offsets, self.workspace_bytes = recording.workspace(set(self.outside))

    def queue(self, addresses: Sequence[int], after_group: Lap | None = None) -> None:
        """`addresses` are those of the blocks outside, and then that of the workspace if there is one."""
        starts: dict[Block, int] = {block: addresses[-1] + offset for block, offset in self.offsets.items()}
        starts.update(zip(self.outside, addresses, strict=False))

        def address(tensor: Tensor) -> int:
            start = tensor.block.allocation.address if tensor.block.allocation else starts[tensor.block]
            return start + tensor.offset * tensor.itemsize

        for number, steps in enumerate(self.groups):
            for work, words in steps:
                work([address(word) if isinstance(word, Tensor) else word for word in words])
            if after_group:
                after_group(number)


class Lowered:
    """A region at certain sizes. Between runs it holds none of the card's memory but its constants."""

    weights_bytes, instant = 0, False

    def __init__(self, device: Device, region: Region) -> None:
        self._device, self._region = device, region
        self._recorded: _Recorded | None = None
        self._graphs: BoundedCache[Callable[[], None]] = BoundedCache(_KEPT_GRAPHS)
        self._seen: deque[tuple[int, ...]] = deque(maxlen=_KEPT_GRAPHS)
        self._checks = [
            (node, call, node.inputs[port], check)
            for node, call in zip(region.outline.nodes, region.calls, strict=True)
            for port, check in BUILDERS[call.operator].checks.items()
            if port in node.inputs
        ]

    @cached
    def groups(self) -> list[list[int]]:
        outline, calls, _ = self._region
        traits = [trait_of(call, takes_followers=call.operator in FORMULAS) for call in calls]
        return group_nodes(
            outline.nodes, traits, [a.results[0].shape == b.results[0].shape for a, b in pairwise(calls)]
        )

    @property
    def peak_bytes(self) -> int:
        """An input may have to be put in C order on its way."""
        return max((size(spec.nbytes) for spec in self._region.takes), default=0)

    @property
    def nbytes(self) -> int:
        return _BYTES_PER_STEP * sum(map(len, self._recorded.groups)) if self._recorded else 0

    def warm(self) -> None:
        with self._device.using() as card:
            if self._recorded is None:
                gives = list(dict.fromkeys([*self._region.outline.gives, *(name for _, _, name, _ in self._checks)]))
                self._recorded = _Recorded(Recording(self._device, card), self._region, self.groups, gives)

    def run(self, inputs: Buffers, lap: Lap | None = None) -> Buffers:
        device, outline, recorded = self._device, self._region.outline, self._recorded
        assert recorded
        with device.using() as card:
            needs = [*(block.nbytes for block in recorded.fresh), *filter(None, [recorded.workspace_bytes])]
            allocations = [*(inputs[name].allocation for name in outline.takes), *map(device.allocate, needs)]
            self._queue(card, recorded, tuple(each.address for each in allocations), lap)
            card.wait()
        held = dict(zip(recorded.outside, allocations, strict=False))
        results = {
            name: Buffer(tensor.block.allocation or held[tensor.block], tensor.shape, tensor.dtype)
            for name, tensor in recorded.results.items()
        }
        for node, call, name, check in self._checks:
            data = outline.constants.values[name] if name in outline.fixed else device.download(results[name])
            with at_node(node.index, node.name) if type(node) is not Wires else nullcontext():  # a lone call is no node
                check(call, np.asarray(data))
        return {name: results[name] for name in outline.gives}

    def _queue(self, card: Card, recorded: _Recorded, addresses: tuple[int, ...], lap: Lap | None) -> None:
        """A graph is frozen with its addresses, so it is captured only once those have come a second time."""
        if lap:

            def timed(number: int) -> None:
                card.wait()
                lap(number)

            recorded.queue(addresses, timed)
        elif addresses in self._seen:
            self._graphs.get(addresses, lambda: card.capture(lambda: recorded.queue(addresses)))()
        else:
            recorded.queue(addresses)
            self._seen.append(addresses)
