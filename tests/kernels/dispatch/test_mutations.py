"""Valid calls with a few things changed at random: each way in must answer, or refuse in its own words."""

import contextlib
import random
import zlib

import numpy as np
import pytest

from tensorpost_kernels import TensorpostError, cases, verify
from tensorpost_kernels.core.registry import OPERATORS
from tensorpost_kernels.dispatch import calls
from tensorpost_kernels.verification import prepare_cases, recipes
from tensorpost_tensors.values import spec_of

ROUNDS = 12
NUMBERS = [0, 1, 2, 3, -1, -2, 7, 2**31, 2**40, 2**63, -(2**63), 2**64 - 1]
SMALL_BYTES = 2**20


def changed_attribute(rng, attribute):
    reals = (
        [0.0, -1.0, 1e-310, 1e300, float("inf"), float("nan")] if attribute.type.startswith(("float", "number")) else []
    )
    options = attribute.choices or ([True, False] if attribute.type == "bool" else NUMBERS + reals * 2)
    return (
        rng.choices(options, k=rng.choice([0, 1, 2, 2, 3, 4, 6]))
        if attribute.type.endswith("[]")
        else rng.choice(options)
    )


def changed_tensor(rng, array):
    if isinstance(array, list):
        return [changed_tensor(rng, item) if rng.random() < 0.5 else item for item in array]
    shape = [rng.choice([dim, dim, 0, 1, 2**15 if 0 in array.shape else 2]) for dim in array.shape][-3:]
    shape = rng.choice(
        [shape, [*array.shape[:-3], *shape], [*array.shape[:-3], *shape], array.shape[1:], [1, *array.shape], []]
    )
    return np.resize(array, shape) if array.size else np.zeros([0, *shape[1:]], array.dtype)


def is_small(job):
    return max(job.cost.result_bytes, job.cost.work // 100) < SMALL_BYTES


@pytest.mark.parametrize("op", sorted(OPERATORS))
def test_no_changed_call_escapes_as_a_raw_error(op, monkeypatch):
    batch = cases(op, count=ROUNDS)
    monkeypatch.setattr(recipes, "_ATTEMPTS", 3)
    rng, attributes = random.Random(zlib.crc32(op.encode())), list(OPERATORS[op].attributes.values())
    for case in batch:
        inputs = {
            name: changed_tensor(rng, value) if rng.random() < 0.3 else value for name, value in case["inputs"].items()
        }
        changes = {
            attribute.name: changed_attribute(rng, attribute)
            for attribute in attributes
            if rng.random() < 1.5 / (len(attributes) + 1)
        }
        attrs = case["attrs"] | changes
        shapes = {
            name: spec_of(value).shape
            for name, value in inputs.items()
            if rng.random() < 0.5 and not isinstance(value, list)
        }
        with refusals_allowed(case, attrs, inputs):
            if is_small(job := calls.prepare(op, inputs, attrs, "numpy")):
                assert verify(op, inputs, job.run(bool), attrs, maps=True)["passed"]
        with refusals_allowed(case, changes, shapes):
            if is_small(job := prepare_cases(op, {"shapes": shapes, "attrs": changes, "count": 1})):
                assert job.run(bool)


@contextlib.contextmanager
def refusals_allowed(case, attrs, tensors):
    try:
        yield
    except Exception as error:
        if not isinstance(error, TensorpostError) or error.status == 500:
            error.add_note(f"from {case['name']}: {attrs}, { {k: getattr(v, 'shape', v) for k, v in tensors.items()} }")
            raise
