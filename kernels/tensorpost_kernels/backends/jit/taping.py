"""The tapes of a region at certain sizes, each got in the cheapest way: as a view, by recutting, or by recording."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.runtime.cache import BoundedCache
from tensorpost_kernels.runtime.jobs import checkpoint
from tensorpost_kernels.runtime.repeats import Key, Repeats, Shared

from .fusing import Fused, Kind
from .groups import BUILDERS
from .recutting import can_be_recut, recut
from .runtime.copying import contiguous
from .runtime.replay import Flow
from .runtime.stand_ins import Layout
from .runtime.tape import Tape, record, view

_KEPT_MODELS = 256

# Shared among regions, as their kinds are.
_recorded: Shared[Key, Tape] = Shared()


class MustRecord(Exception):
    """A tape cannot be had without recording, which may compile and take memory."""


class Taper:
    """Gives a tape for each step of a flow: first the groups, and then those that put a result in C order."""

    def __init__(self, fused: Fused, flow: Flow, constants: Sequence[Layout]) -> None:
        # A pass fills one list: each step's kind, the constants, the calls, the inputs, and each result.
        kinds = [*(step.kind for step in fused.steps), *[None] * len(flow.gives)]
        first_call = len(kinds) + len(constants)
        first_input = first_call + sum(map(len, fused.groups))

        def item(value: int) -> int:
            if value < flow.inputs:
                return first_input + value
            if value < flow.inputs + len(constants):
                return len(kinds) + value - flow.inputs
            return first_input + value - len(constants)

        steps = [
            [at, *(first_call + place for place in places), *map(item, reads)]
            for at, (reads, places) in enumerate(zip_longest(flow.reads, fused.groups, fillvalue=()))
        ]
        self._repeats: Repeats[Tape] = Repeats([*kinds, *constants], steps)
        # Tapes that can be recut. Each is kept with its calls, since its key has the identities of their attributes.
        self._models: BoundedCache[tuple[Tape, Sequence[Call]]] = BoundedCache(_KEPT_MODELS)
        self.has_just_recorded = False

    def tapes(self, calls: Sequence[Call], inputs: Sequence[Layout], *, may_record: bool) -> list[Tape]:
        found: list[Tape] = []
        self.has_just_recorded = False
        self._repeats.run((*calls, *inputs), partial(self._tape, may_record), found)
        return found

    def _tape(self, may_record: bool, key: Key) -> Tape:
        """The key is a kind, its calls, and how its inputs lie. With no kind, the tape puts one input in C order."""
        kind: Kind | None = key[0]
        if kind is None:
            return self._record(may_record, key) if key[1].strides else view(key[1])
        split = 1 + len(kind.wirings)
        call, calls, layouts = key[1], key[1:split], key[split:]
        builder = BUILDERS[call.operator]
        if builder.view and 0 not in call.results[0].shape and (result := builder.view(call, layouts[0])):
            return view(result)
        if like := builder.likeness and builder.likeness(calls, kind.wirings[0][0], layouts):
            model_key = kind, like.key, *[id(each.attrs) for each in calls]
            if (model := self._models.find(model_key)) and (tape := recut(model[0], like.size, kind.specs(calls))):
                return tape
        tape = self._record(may_record, key)
        if like and can_be_recut(tape, like.size):
            self._models.put(model_key, (tape, calls), 1)
        return tape

    def _record(self, may_record: bool, key: Key) -> Tape:
        if not may_record:
            raise MustRecord
        checkpoint()
        self.has_just_recorded = True
        return _recorded.get(key, _record)


def _record(key: Key) -> Tape:
    kind, *rest = key
    if kind is None:
        return record(lambda arrays: [contiguous(arrays[0])], rest)
    calls, layouts = rest[: len(kind.wirings)], rest[len(kind.wirings) :]
    tape: Tape = kind.group(calls).record(dict(zip(kind.takes, layouts, strict=True)))
    return tape
