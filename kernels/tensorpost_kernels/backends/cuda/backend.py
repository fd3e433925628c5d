"""The `cuda` back end on one device."""

from functools import partial

from tensorpost_kernels.core.binding import Call

from ..interface import Backend, replan
from .device import Device
from .families import BUILDERS, Builder
from .lowering import Lowered
from .trust import Trust

_BELOW_ALL, _ABOVE_JIT = -1000, 20  # `numpy` takes every call, so `auto` never asks a back end below it
_LEAST_AUTO_WORK = 32_768


class Cuda:
    """Making one registers it, in place of an earlier one."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.backend = Backend(
            "cuda", _BELOW_ALL, device.status, memory=device, lowering=partial(Lowered, device), gives_way=True
        )
        self._trust = Trust(self.backend, device)
        for operator, builder in BUILDERS.items():
            declines = partial(self._declines, builder)
            self.backend.lowers(operator, dtypes=builder.dtypes, declines=declines, declines_auto=_too_small)

    def _declines(self, builder: Builder, call: Call) -> str | None:
        if any(spec.size == 0 for spec in call.tensors):
            return "it takes no empty tensors"
        return self.device.status().reason or builder.declines(call) or self._trust.refusal(builder.family)

    def configure(self, *, auto: bool = False, max_bytes: int | None = None) -> None:
        """With `auto`, that choice of back end prefers the card, whose self-tests then run now and not in a call."""
        self.device.max_bytes, self.backend.priority = max_bytes, _ABOVE_JIT if auto else _BELOW_ALL
        replan()
        for family in {builder.family for builder in BUILDERS.values()} if auto else ():
            self._trust.refusal(family)

    def used_bytes(self) -> int:
        """The card's memory that this process holds for tensors."""
        return self.device.held_bytes


def _too_small(call: Call) -> str | None:
    return f"a call of {call.work} operations is not worth its copies" if call.work <= _LEAST_AUTO_WORK else None
