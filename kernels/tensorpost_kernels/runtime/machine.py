"""What this process has to compute with: its cores, and their instruction set."""

import os
from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm

from . import cgroup

_threads: int | None = None


def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, cgroup.core_limit() or cores)


def threads() -> int:
    """How many threads one kernel may use: as set, or else `TENSORPOST_THREADS`, or else every usable core."""
    global _threads
    if _threads is None:
        setting = os.environ.get("TENSORPOST_THREADS", "")
        _threads = int(setting) if setting.isdecimal() and int(setting) else usable_cores()
    return _threads


def set_threads(count: int) -> None:
    global _threads
    _threads = count


@dataclass(frozen=True)
class Cpu:
    """The processor that kernels are compiled for, in LLVM's terms."""

    triple: str
    name: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    @property
    def isa(self) -> str:
        if not self.is_x86:
            return "NEON" if self.triple.startswith(("aarch64", "arm64")) else self.triple.partition("-")[0]
        return "AVX-512" if self.has("avx512bw") else "AVX2" if self.has("avx2") else "SSE2"


@cache
def cpu() -> Cpu:
    """This machine's processor, or the older one named by Numba's `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES`."""
    triple = llvm.get_process_triple()
    if name := os.environ.get("NUMBA_CPU_NAME"):
        return Cpu(triple, name, os.environ.get("NUMBA_CPU_FEATURES", ""))
    try:
        return Cpu(triple, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot ask every system
        return Cpu(triple, "generic", "")
