"""The tape of a group at certain sizes, got in the cheapest way: as a view, by recutting, or by recording."""

from collections.abc import Sequence
from typing import Any

from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.runtime.cache import BoundedCache
from tensorpost_kernels.runtime.jobs import checkpoint
from tensorpost_kernels.runtime.repeats import Shared

from .fusing import Kind
from .groups import BUILDERS
from .recutting import can_be_recut, recut
from .runtime.copying import contiguous
from .runtime.tape import Tape, View, record

_KEPT_MODELS = 256

# Shared among regions, as their kinds are.
_recorded: Shared[tuple[Any, ...], Tape] = Shared()


class Taper:
    """It keeps tapes that can be recut, each with its calls, since its key has the identities of their attributes."""

    def __init__(self) -> None:
        self._models: BoundedCache[tuple[Tape, Sequence[Call]]] = BoundedCache(_KEPT_MODELS)

    def tape(self, key: tuple[Any, ...]) -> Tape:
        """The key is a kind, its calls, and how its inputs lie. With no kind, the tape puts one input in C order."""
        kind: Kind | None = key[0]
        if kind is None:
            return record(lambda arrays: [contiguous(arrays[0])], key[1:]) if key[1].strides else View(key[1])
        split = 1 + len(kind.wirings)
        call, calls, layouts = key[1], key[1:split], key[split:]
        builder = BUILDERS[call.operator]
        if builder.view and 0 not in call.results[0].shape and (result := builder.view(call, layouts[0])):
            return View(result)
        if like := builder.likeness and builder.likeness(calls, kind.wirings[0][0], layouts):
            model_key = kind, like.key, *[id(each.attrs) for each in calls]
            if (model := self._models.find(model_key)) and (tape := recut(model[0], like.size, kind.specs(calls))):
                return tape
        checkpoint()
        tape = _recorded.get(key, lambda _: kind.group(calls).record(dict(zip(kind.takes, layouts, strict=True))))
        if like and can_be_recut(tape, like.size):
            self._models.put(model_key, (tape, calls), 1)
        return tape
