"""The fused workloads under `torch.compile`, which needs a C++ compiler."""

from collections.abc import Callable
from typing import Any

from tensorpost_tensors.dtypes import Array

from . import peer_torch
from .workloads import FUSED, Workload

arrays_of = peer_torch.arrays_of


def prepare(workload: Workload, arrays: dict[str, Array]) -> Callable[[], Any] | None:
    return peer_torch.prepare(workload, arrays, compiled=True) if workload.section == FUSED else None
