"""The `numpy` back end: each operator's own reference, which takes every call."""

from functools import partial

from tensorpost_tensors.dims import size
from tensorpost_tensors.dtypes import EVERY, HALVES, NUMPY

from ..core.accuracy import Exact
from ..core.binding import Call
from ..core.reference import run_reference
from .interface import Backend, Kernel, Status

_INSTANT_WORK = 32_768
_SCRATCH_BYTES_PER_ELEMENT = 24  # a reference holds up to three float64 copies of its tensors


def _scratch(call: Call) -> int:
    if isinstance(call.operator.accuracy_rule, Exact):  # these stay in the working type, and copy only to widen
        itemsize = max(4, *(NUMPY[spec.dtype].itemsize for spec in call.tensors))
        widening = [4 * size(spec.size) for spec in call.tensors if call.operator.widen and spec.dtype in HALVES]
        return 4 * itemsize * sum(size(spec.size) for spec in call.results) + sum(widening)
    return _SCRATCH_BYTES_PER_ELEMENT * sum(size(spec.size) for spec in call.tensors)


NUMPY_BACKEND = Backend(
    "numpy",
    priority=-100,
    status=lambda: Status("sequential"),
    is_instant=lambda cost, has_run: max(cost.work, cost.result_bytes // 8) <= _INSTANT_WORK,
    fallback=Kernel(lambda call: partial(run_reference, call), dtypes=EVERY, scratch=_scratch),
)
