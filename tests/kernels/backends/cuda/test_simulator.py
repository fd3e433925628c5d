"""Planted bugs, each of which the simulator must catch."""

import numpy as np
import pytest

from tensorpost_kernels.backends.cuda.card import THREADS, CardError
from tensorpost_kernels.backends.cuda.device import Device
from tensorpost_kernels.backends.cuda.language import Kernel, barrier, fold_threads, shared, thread
from tensorpost_kernels.backends.cuda.recording import Recording, Tensor
from tensorpost_kernels.backends.cuda.simulator import Simulator
from tensorpost_kernels.codegen.ir import Value, when

X = np.arange(2 * THREADS, dtype=np.float32)


def launch(body):
    """Two blocks, from `X` to a result of its size."""
    card = Simulator()
    recording = Recording(device := Device(lambda: card), card)
    Kernel(body)(recording, X.size, Tensor.empty(X.shape, "float32"), Tensor.empty(X.shape, "float32"))
    given, out = device.upload(X), device.allocate(X.nbytes)
    recording.steps[0].work([given.allocation.address, out.address])
    return card.array(out.address, X.shape, "float32")


def reverse(x, out, meet=barrier):
    common = shared(THREADS)
    common.store(thread() % THREADS, x.load(thread()))
    meet()
    out.store(thread(), common.load(THREADS - 1 - thread() % THREADS))


def test_sound_kernels_give_their_results():
    np.testing.assert_array_equal(launch(reverse), X.reshape(2, -1)[:, ::-1].ravel())
    sums = launch(lambda x, out: out.store(thread(), fold_threads(x.load(thread()), Value.__add__, THREADS)))
    np.testing.assert_array_equal(sums, X.reshape(2, -1).sum(1).repeat(THREADS))


def in_a_branch(threads, meet):
    def body(x, out):
        with when(thread() < threads):
            meet(x, out)

    return body


def shuffle(x, out):
    out.store(thread(), fold_threads(x.load(thread()), Value.__add__, 32))


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        (lambda x, out: out.store(thread() + 1, x.load(thread())), "block 1, a thread touched memory outside"),
        (lambda x, out: out.store(thread(), x.load(thread() - 1)), "block 0, a thread touched memory outside"),
        (lambda x, out: out.store(0, x.load(1, lanes=4)), "misaligned"),
        (lambda x, out: shared(8).store(thread(), x.load(thread())), "outside"),
        (in_a_branch(5, shuffle), "some threads of a warp"),
        (in_a_branch(64, lambda x, out: barrier()), "some warps"),
    ],
    ids=["past the end", "before the start", "misaligned", "past shared memory", "shuffle", "barrier"],
)
def test_a_planted_bug_is_a_fault(body, fault):
    with pytest.raises(CardError, match=fault):
        launch(body)


def test_a_missing_barrier_or_store_spoils_the_result():
    assert np.isnan(launch(lambda x, out: reverse(x, out, meet=lambda: None))).sum() == THREADS
    assert np.isnan(launch(in_a_branch(500, lambda x, out: out.store(thread(), x.load(thread()))))).sum() == 12


def test_a_capture_runs_nothing_and_takes_no_copy():
    card = Simulator()
    with pytest.raises(CardError, match="captured"):
        card.capture(lambda: card.allocate(4))
