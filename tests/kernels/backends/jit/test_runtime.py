"""The pool, the cache on disk, and older processors."""

import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorpost_kernels
from tensorpost_kernels.dispatch import calls
from tensorpost_kernels.dispatch.warming import samples
from tensorpost_kernels.runtime import machine
from tensorpost_kernels.runtime.jobs import Cancelled
from tensorpost_tensors.dtypes import ALL

from .checks import draw

SUM = (
    "import numpy, tensorpost_kernels as k; add = lambda: k.run('add', {'x': numpy.ones(10**6), 'y': 1})['out'].sum(); "
)


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout.strip()


def samples_of(random):
    x = draw(random, (300, 1031))
    return [
        ("tanh", {"x": x}),
        ("dynamic_quant", {"x": x}),
        ("reduce_sum", {"x": x}),
        ("matmul", {"x": x, "y": x}, {"transpose_y": True}),
        ("conv2d", {"input": draw(random, (2, 16, 30, 30)), "filter": draw(random, (16, 16, 3, 3))}),
    ]


def bits(call):
    return [array.tobytes() for array in tensorpost_kernels.run(*call).values()]


def test_many_threads_at_once_get_the_bits_that_one_gets():
    mixed = [call for seed in range(4) for call in samples_of(np.random.default_rng(seed))]
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(bits, mixed * 10))
    assert together == list(map(bits, mixed)) * 10


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    results = []
    for count in (1, 2, 7):
        monkeypatch.setattr(machine, "_threads", count)
        monkeypatch.setattr(calls, "PLANS", type(calls.PLANS)(0))
        results.append(list(map(bits, samples_of(np.random.default_rng(0)))))
    assert results[0] == results[1] == results[2]


def test_a_long_kernel_stops_between_its_parts():
    x = np.ones((1500, 1500), np.float32)
    answers = iter([False, True])
    with pytest.raises(Cancelled):
        calls.prepare("matmul", {"x": x, "y": x}).run(lambda: next(answers))


def test_a_forked_child_computes():
    fork = "import os; add(); pid = os.fork(); pid or os._exit(int(add() != 2e6)); print(os.waitpid(pid, 0)[1], add())"
    assert python("-c", SUM + fork) == "0 2000000.0"


def test_kernels_come_from_the_cache_unless_it_is_damaged_or_cannot_be_written(tmp_path):
    assert python("-c", SUM + "print(add())", TENSORPOST_CACHE=str(tmp_path)) == "2000000.0"
    files = {file: (file.stat().st_ino, file.read_bytes()) for file in (tmp_path / "kernels").iterdir()}
    damaged, *whole = files
    damaged.write_bytes(files[damaged][1][:-100])
    assert python("-c", SUM + "print(add())", TENSORPOST_CACHE=str(tmp_path)) == "2000000.0"
    assert whole and all(file.stat().st_ino == files[file][0] for file in whole)
    assert damaged.read_bytes() == files[damaged][1]
    assert python("-c", SUM + "print(add())", TENSORPOST_CACHE=str(damaged)) == "2000000.0"


@pytest.mark.parametrize(
    ("isa", "name", "features", "seeds"),
    [
        ("SSE2", "generic", "", 1),
        pytest.param("SSE2", "generic", "", 20, marks=pytest.mark.processors),
        pytest.param("AVX2", "haswell", "+avx2,+fma,+f16c", 20, marks=pytest.mark.processors),
    ],
)
def test_older_processors_get_right_answers(isa, name, features, seeds):
    if not machine.cpu().is_x86 or (isa == "AVX2" and not machine.cpu().has("avx2")):
        pytest.skip(f"this processor cannot run {isa}")
    older = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "TENSORPOST_TEST_SEEDS": str(seeds)}
    assert python("-c", "from tensorpost_kernels.runtime import machine; print(machine.cpu().isa)", **older) == isa
    folder = os.path.dirname(__file__)
    files = [f"{folder}/test_{name}.py" for name in ("elementwise", "kernels", "scaled", "integers", "scratch")]
    files.append(f"{folder}/../../programs/test_fusion.py")
    quick = ["-k", "(every_16 and neg) or every_tie or whole_range or its_gradient or products or normalisations"]
    python("-m", "pytest", "-qx", "-p", "no:cacheprovider", *files, *(quick if seeds == 1 else []), **older)


def test_after_warming_usual_calls_of_any_size_compile_nothing(tmp_path):
    cache = {"TENSORPOST_CACHE": str(tmp_path)}
    assert str(tmp_path) in python("-m", "tensorpost_service", "warm", **cache)
    before = set((tmp_path / "kernels").iterdir())
    usual = (
        "import numpy, tensorpost_kernels as k; x = numpy.ones((300, 500), 'f');"
        "k.run('add', {'x': x, 'y': x[0]}); k.run('gelu', {'x': x}); k.run('softmax', {'x': x});"
        "k.run('matmul', {'x': x, 'y': x}, {'transpose_y': True}); k.run('reduce_sum', {'x': x})"
    )
    python("-c", usual, **cache)
    assert set((tmp_path / "kernels").iterdir()) == before


@pytest.mark.parametrize("dtype", ALL)
def test_every_call_that_warms_is_valid(dtype):
    assert {calls.infer(*sample, "jit")["backend"] for sample in samples(dtype)} == {"jit"}


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it asks glibc what is allocated")
def test_a_compile_keeps_only_its_code(tmp_path):
    script = """
import ctypes, numpy, tensorpost_kernels
from tensorpost_tensors.dtypes import INTEGERS
class Heap(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]
libc = ctypes.CDLL(None)
libc.mallinfo2.restype = Heap
in_use = []
for dtype in INTEGERS:
    for op in ("add", "mul", "maximum"):
        tensorpost_kernels.run(op, {"x": numpy.ones(9, dtype), "y": 1}, backend="jit")
    in_use.append(libc.mallinfo2().counts[7])
print((in_use[-1] - in_use[1]) // 18)
"""
    assert int(python("-c", script, TENSORPOST_CACHE=str(tmp_path))) < 60_000  # a kept pass manager is over 100,000
