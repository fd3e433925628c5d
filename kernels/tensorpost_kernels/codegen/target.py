"""What formulas need to know of the chip that they are traced for."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from ..runtime.machine import cpu


class Target(NamedTuple):
    """Whether the chip has a fused multiply-add, and instructions that convert to and from float16."""

    fuses: bool
    converts_float16: bool


_target: ContextVar[Target | None] = ContextVar("target", default=None)


def target() -> Target:
    """This processor, unless `tracing_for` names another chip."""
    is_arm = cpu().isa == "NEON"
    return _target.get() or Target(cpu().has("fma") or is_arm, cpu().has("f16c") or is_arm)


@contextmanager
def tracing_for(chip: Target) -> Iterator[None]:
    token = _target.set(chip)
    try:
        yield
    finally:
        _target.reset(token)
