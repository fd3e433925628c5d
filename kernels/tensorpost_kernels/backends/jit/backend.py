"""The `jit` back end itself, and the conditions that its kernels share."""

from tensorpost_kernels.core.binding import Call
from tensorpost_tensors.dtypes import FLOATS

from ..interface import Backend, Status
from .runtime.copying import copy

SINGLES = FLOATS[1:]
"""The dtypes that are computed in float32."""

_LEAST_AUTO_WORK = 32_768

JIT = Backend("jit", priority=10, status=lambda: Status("threadpool"), copy=copy)


def too_small(call: Call) -> str | None:
    """A first small call should not wait for the compiler."""
    if call.work <= _LEAST_AUTO_WORK:
        return f"a call of {call.work} operations is too small to be worth compiling for"
    return None


def is_empty(call: Call) -> str | None:
    return "it takes no empty tensors" if any(spec.size == 0 for spec in call.tensors) else None
