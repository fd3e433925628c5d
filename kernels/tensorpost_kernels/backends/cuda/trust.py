"""No family of kernels is used on a card before it has passed a short self-test there."""

import contextlib
import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import ClassVar

import llvmlite

from tensorpost_kernels.codegen.compiler import cache_folder, read_checked, write_checked
from tensorpost_kernels.core.declaration import Operator
from tensorpost_tensors import __version__
from tensorpost_tensors.errors import TooLarge, Unavailable

from ..interface import Backend
from .device import Device
from .families import BUILDERS

_on_trial: ContextVar[bool] = ContextVar("on_trial", default=False)


@contextlib.contextmanager
def on_trial() -> Iterator[None]:
    """Within this, untested and failed families run too, so that a self-test can judge them."""
    token = _on_trial.set(True)
    try:
        yield
    finally:
        _on_trial.reset(token)


class Trust:
    """What is known of each family on one card. It is kept in the cache folder, for later processes."""

    examine: ClassVar[Callable[[Backend, Sequence[Operator]], str | None]]
    """Gives the first failure of a short self-test. Verdicts are built on back ends, so they hand this down."""

    def __init__(self, backend: Backend, device: Device) -> None:
        self._backend, self._device, self._lock = backend, device, threading.Lock()
        self._failures: dict[str, str] = {}

    def refusal(self, family: str) -> str | None:
        if (reason := self._device.status().reason) or _on_trial.get():
            return reason
        if family not in self._failures:
            try:
                with self._lock:
                    self._failures[family] = self._failure(family)
            except (TooLarge, Unavailable) as error:  # which says nothing lasting of the kernels
                return f"its self-test could not run: {error.detail.removesuffix('.')}"
        failure = self._failures[family]
        return f"its {family} kernels failed their self-test on this card, at {failure}" if failure else None

    def _failure(self, family: str) -> str:
        with self._device.using() as card:
            setting = f"{__version__} {llvmlite.__version__} {card.identity}"
        path = cache_folder().with_name("self-tests") / f"{family}-{hashlib.sha256(setting.encode()).hexdigest()[:16]}"
        if (known := read_checked(path)) is not None:
            return known.decode()
        operators = [operator for operator, builder in BUILDERS.items() if builder.family == family]
        failure = Trust.examine(self._backend, operators) or ""
        write_checked(path, failure.encode())
        return failure
