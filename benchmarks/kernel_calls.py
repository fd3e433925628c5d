"""How each contestant runs one of the kernel benchmark's workloads."""

import importlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import tensorpost_kernels
from tensorpost_tensors.dtypes import Array

from .workloads import Workload, workloads

PEERS = {"PyTorch": "peer_torch", "ONNX Runtime": "peer_onnx", "torch.compile": "peer_torch_compile"}
_TURN_SECONDS, _LEAST_CALLS = 0.03, 3


def _prepare_ours(workload: Workload, arrays: dict[str, Array], backend: str) -> Callable[[], Any] | None:
    """The public call, with its validation and its allocation."""
    if workload.program is not None:
        program = tensorpost_kernels.compile(workload.program())
        return (lambda: program(arrays)) if backend == "auto" else None
    call = workload.op, arrays, workload.attrs, backend, list(workload.outputs)
    try:
        tensorpost_kernels.run(*call)
    except tensorpost_kernels.InvalidRequest as refusal:
        if refusal.code != "unsupported_backend":
            raise
        return None
    return lambda: tensorpost_kernels.run(*call)


def turns(name: str, index: int) -> Iterator[Any]:
    """First the workload's results, or None if this contestant cannot run it, and then the seconds of a few calls."""
    peer: Any = importlib.import_module(f"{__package__}.{PEERS[name]}") if name in PEERS else None
    workload = workloads()[index]
    arrays = {port: make() for port, make in workload.inputs.items()}
    call: Any = peer.prepare(workload, arrays) if peer else _prepare_ours(workload, arrays, name)
    for _ in range(3 if call else 0):
        result = call()
    yield call and [np.asarray(array, np.float32) for array in (peer.arrays_of(result) if peer else result.values())]
    while True:
        call()  # wakes the threads and refills the caches
        seconds: list[float] = []
        while len(seconds) < _LEAST_CALLS or sum(seconds) < _TURN_SECONDS:
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
        yield seconds
