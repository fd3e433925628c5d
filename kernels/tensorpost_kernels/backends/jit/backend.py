"""The `jit` back end itself, and the conditions that its kernels share."""

from tensorpost_kernels.core.binding import Call
from tensorpost_kernels.runtime.jobs import INSTANT_WORK, Cost
from tensorpost_tensors.dtypes import FLOATS

from ..interface import Backend, Status
from .runtime.copying import copy

SINGLES = FLOATS[1:]
"""The dtypes that are computed in float32."""

_LEAST_AUTO_WORK = 32_768


def _is_instant(cost: Cost, has_run: bool) -> bool:
    return has_run and cost.work <= INSTANT_WORK and cost.result_bytes <= 2 * 1024 * 1024


JIT = Backend("jit", priority=10, status=lambda: Status("threadpool"), copy=copy, is_instant=_is_instant)


def too_small(call: Call) -> str | None:
    """A first small call should not wait for the compiler."""
    if call.work <= _LEAST_AUTO_WORK:
        return f"a call of {call.work} operations is too small to be worth compiling for"
    return None


def is_empty(call: Call) -> str | None:
    for spec in call.tensors:
        if 0 in spec.shape:
            return "it takes no empty tensors"
    return None
