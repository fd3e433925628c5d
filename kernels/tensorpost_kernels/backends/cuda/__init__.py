"""The `cuda` back end, for NVIDIA's GPUs. Importing it does not touch the driver."""

from collections.abc import Iterator
from contextlib import contextmanager

from tensorpost_kernels.core.registry import import_all

from ..interface import BACKENDS, replan
from .backend import Cuda
from .card import Card
from .device import Device

__all__ = ["configure", "on_card", "used_bytes"]


def _open_card() -> Card:
    from .driver import open_card

    return open_card()


import_all(f"{__name__}.kernels")
_CUDA = Cuda(Device(_open_card))
configure, used_bytes = _CUDA.configure, _CUDA.used_bytes


@contextmanager
def on_card(card: Card) -> Iterator[Cuda]:
    """Within this, the name `cuda` means a back end on another card, such as the simulator."""
    before = BACKENDS.pop("cuda")
    try:
        replan()
        yield Cuda(Device(lambda: card))
    finally:
        BACKENDS["cuda"] = before
        replan()
