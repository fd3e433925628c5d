"""The 8-bit product on processors other than this one."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tensorpost_kernels.backends.jit.runtime.launch import NativeKernel, Tasks
from tensorpost_kernels.codegen import dots
from tensorpost_kernels.codegen.vectors import LANES
from tensorpost_kernels.runtime.machine import cpu

_COMPILE = """
import llvmlite.binding as llvm
from tensorpost_kernels.codegen.compiler import _target_machine
from tensorpost_kernels.codegen.ir import trace
from tensorpost_kernels.codegen.dots import {function} as add
from tensorpost_kernels.codegen.vectors import LANES, Pointer

words = Pointer("int32", "%words")
source = trace("ptr %words", lambda: words.store(0, add(*(words.load(at * LANES) for at in range(3)))))
print(_target_machine().emit_assembly(llvm.parse_assembly(source)))
"""


@pytest.mark.skipif(not cpu().is_x86, reason="compiles for x86")
@pytest.mark.parametrize(
    ("name", "features", "kind", "instruction"),
    [
        ("skylake-avx512", "+avx2,+avx512bw", "pair", "vpmaddwd"),
        ("icelake-server", "+avx2,+avx512bw,+avx512vnni", "pair", "vpdpwssd"),
        ("icelake-server", "+avx2,+avx512bw,+avx512vnni", "quad", "vpdpbusd"),
        ("alderlake", "+avx2,+avxvnni", "pair", "vpdpwssd"),
        ("alderlake", "+avx2,+avxvnni", "quad", "vpdpbusd"),
    ],
)
def test_it_compiles_to_the_processors_own_instruction(name, features, kind, instruction):
    """The code is only read, since this processor may not run it."""
    environment = os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    program = _COMPILE.format(function=f"add_{kind}_products")
    assert instruction in subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)


def test_the_portable_form_is_exact(monkeypatch):
    @NativeKernel
    def kernel(task, a, b, sums):
        sums.store(0, dots.add_pair_products(a.load(0), b.load(0), sums.load(0)))

    monkeypatch.setattr(dots, "cpu", lambda: SimpleNamespace(is_x86=False))
    a, b = np.random.default_rng(0).integers(-255, 256, (2, LANES, 2), np.int16)
    sums = np.full(LANES, 7, np.int32)
    kernel(Tasks(1, 1), a.view(np.int32), b.view(np.int32), sums)
    assert sums.tolist() == (7 + (a.astype(int) * b).sum(1)).tolist()
