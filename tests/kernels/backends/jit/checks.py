"""Seeded inputs, and holding the `jit` back end to the reference."""

import numpy as np

import tensorpost_kernels
from tensorpost_kernels.runtime.jobs import never
from tensorpost_kernels.verification import prepare_verdict
from tensorpost_tensors.dtypes import FLOATS, NUMPY, convert

SPECIALS = [np.nan, np.inf, -np.inf, -0.0, 0.0, 1e-40, 6e-8, 65520.0, 3e38, 0.5, -2.5, 2.0**31, 2.0**63]


def draw(random, shape, dtype="float32", *, specials=False):
    """Normal floats or any integers. With `specials`, the last elements are special values."""
    if dtype == "bool":
        return np.asarray(random.random(shape) < 0.5)
    if dtype not in FLOATS:
        limits = np.iinfo(dtype)
        return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    values = random.standard_normal(shape)
    if specials and values.size:
        tail = values.reshape(-1)[-len(SPECIALS) :]
        tail[:] = random.permutation(SPECIALS)[: len(tail)]
    return convert(values, dtype).astype(NUMPY[dtype])


def restride(random, array):
    """The same values, in C order, Fortran order, reversed or spread out."""
    way = random.integers(4) if array.ndim else 0
    if way == 1:
        return np.asfortranarray(array)
    if way == 2:
        return array[..., ::-1].copy()[..., ::-1]
    return np.repeat(array, 2, -1)[..., ::2] if way == 3 else array


def pick(random, options):
    return options[random.integers(len(options))]


def assert_sound(op, inputs, attrs, outputs):
    verdict = prepare_verdict(op, {"inputs": inputs, "attrs": attrs, "candidate": outputs}).run(never)
    shapes = {name: np.shape(value) if not isinstance(value, list) else len(value) for name, value in inputs.items()}
    assert verdict["passed"], f"{op} {shapes} {attrs}: {verdict['outputs']}"


def check(op, inputs, attrs=None):
    """The result passes the default verdict, which for most operators means equal bits, and a replay gives it again."""
    outputs = tensorpost_kernels.run(op, inputs, attrs, "jit")
    assert_sound(op, inputs, attrs or {}, outputs)
    for name, again in tensorpost_kernels.run(op, inputs, attrs, "jit").items():
        for first, second in zip(
            *([v] if isinstance(v, np.ndarray) else v for v in (outputs[name], again)), strict=True
        ):
            assert first.flags.c_contiguous and first.tobytes() == second.tobytes()
    return outputs
