"""A result that the next run appends to is not copied, and no earlier result or input ever changes."""

import numpy as np
import pytest

from tensorpost import ProgramBuilder
from tensorpost_kernels.programs import Program
from tensorpost_kernels.runtime.jobs import finish

from .checks import draw


def cache(axis=1, readers=lambda p, past, new, present: {}):
    p = ProgramBuilder()
    past, new = (p.placeholder(name, "float32", sized(name, axis)) for name in ("past", "new"))
    present = p.ops.concat([past, new], axis=axis)
    program = Program(p.build(present=present, **readers(p, past, new, present)))
    growing = program.graph.outputs
    return lambda past, new: finish(program.prepare({"past": past, "new": new}, growing=growing))


def sized(length, axis=1):
    shape = [3, 5, 20]
    shape[axis] = length
    return shape


def readers(p, past, new, present):
    return {
        "doubled": present + present,
        "flat": p.ops.reshape(present, shape=[-1]),
        "sums": p.ops.cumsum(present, axis=0),
        "old": p.ops.reshape(past, shape=[-1]),
    }


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_every_step_gives_what_a_copy_would(axis):
    random, step = np.random.default_rng(0), cache(axis, readers)
    past, steps = draw(random, sized(0, axis)), []
    wanted = past
    for count in [0, 60, 1, 1, 0, 2, 1, 9, 1, 1]:
        new = draw(random, sized(count, axis))
        old, wanted = wanted, np.concatenate([wanted, new], axis)
        steps.append((results := step(past, new), old, wanted))
        past = results["present"]
    for results, old, wanted in steps:  # afterwards, so that a later step could have spoiled them
        np.testing.assert_array_equal(results["present"], wanted, strict=True)
        np.testing.assert_array_equal(results["doubled"], 2 * wanted)
        np.testing.assert_array_equal(results["flat"], wanted.ravel())
        np.testing.assert_array_equal(results["old"], old.ravel())
        np.testing.assert_allclose(results["sums"], wanted.cumsum(0), atol=1e-4)


def test_a_long_cache_seldom_moves():
    step, past, new, moves = cache(), np.ones(sized(512), np.float32), np.ones(sized(1), np.float32), 0
    for _ in range(128):
        present = step(past, new)["present"]
        moves, past = moves + (not np.shares_memory(past, present)), present
    assert moves == 2


def test_two_runs_from_one_result_do_not_touch_each_other():
    step = cache()
    past = step(np.zeros(sized(512), np.float32), np.zeros(sized(1), np.float32))["present"]
    first, second = (step(past, np.full(sized(1), value, np.float32))["present"] for value in (1, 2))
    assert (first[:, -1] == 1).all() and (second[:, -1] == 2).all()


def test_a_callers_array_is_never_written_to_even_if_it_lies_like_a_result():
    whole = np.zeros(sized(576), np.float32)
    cache()(whole[:, :513], np.ones(sized(1), np.float32))
    assert not whole.any()


def test_two_appends_to_one_input_do_not_share_its_room():
    step = cache(1, lambda p, past, new, present: {"other": p.ops.concat([past, -new], axis=1)})
    results = {"present": np.zeros(sized(512), np.float32)}
    for _ in range(3):
        results = step(results["present"], np.ones(sized(1), np.float32))
        assert (results["present"][:, -1] == 1).all() and (results["other"][:, -1] == -1).all()
