"""What a program keeps between runs and sizes, and what it says that it keeps."""

import gc
import mmap
import os
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorpost_kernels import Call, Formatted
from tensorpost_kernels.backends.jit import groups, lowering
from tensorpost_kernels.programs import Profile, Program, facts
from tensorpost_kernels.runtime.jobs import Cancelled, finish, watched
from tensorpost_tensors import buffers

from .documents import node, one_by_one, program

WIDTH = 48


def decoder(layers):
    """Each layer multiplies by its own weights, and then by its own cache."""
    nodes, constants, random = [], {}, np.random.default_rng(0)
    for layer in range(layers):
        constants[f"w{layer}"] = random.standard_normal((WIDTH, WIDTH), np.float32) / 7
        nodes += [
            node("matmul", f"p{layer}", x=f"h{layer}", y=f"w{layer}"),
            node("tanh", f"q{layer}", x=f"p{layer}"),
            node("concat", f"next{layer}", x=[f"past{layer}", f"q{layer}"]),
            node("matmul", f"s{layer}", {"transpose_y": True}, x=f"q{layer}", y=f"next{layer}"),
            node("softmax", f"a{layer}", x=f"s{layer}"),
            node("matmul", f"h{layer + 1}", x=f"a{layer}", y=f"next{layer}"),
        ]
    pasts = {f"past{layer}": ["past", WIDTH] for layer in range(layers)}
    return program(nodes, [f"h{layers}", *(f"next{n}" for n in range(layers))], constants, h0=["n", WIDTH], **pasts)


def inputs_for(document, past, rows=1):
    random = np.random.default_rng(past)
    lengths = {name: rows if name == "h0" else past for name in document["placeholders"]}
    return {name: random.standard_normal((length, WIDTH), np.float32) for name, length in lengths.items()}


def counting(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: calls.append(1) or original(*given, **named))
    return calls


def test_a_new_size_binds_and_records_only_the_distinct_calls_that_it_changes(monkeypatch):
    document = decoder(12)
    checked = Program(document)
    finish(checked.prepare(inputs_for(document, 3)))
    binds, recordings = counting(monkeypatch, facts.Kind, "bind"), counting(monkeypatch, groups.Group, "record")
    finish(checked.prepare(inputs_for(document, 4)))
    assert (len(binds), len(recordings)) == (4, 4)
    finish(checked.prepare(inputs_for(document, 3)))
    assert (len(binds), len(recordings)) == (4, 4)


def test_layers_that_share_a_tape_keep_their_own_weights_at_every_size():
    document = decoder(5)
    checked = Program(document)
    for past, rows in [(0, 1), (1, 1), (WIDTH - 1, 1), (2, WIDTH), (700, 30), (1, 2), (5, 1)]:
        inputs = inputs_for(document, past, rows)
        expected = one_by_one(document, inputs, "numpy")
        for name, result in finish(checked.prepare(inputs)).items():
            np.testing.assert_allclose(result, expected[name], atol=1e-3, err_msg=f"{name} at {past}, {rows}")


def test_runs_that_come_together_plan_once(monkeypatch):
    document = decoder(30)
    checked, lowered = Program(document), counting(monkeypatch, lowering, "Replay")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: finish(checked.prepare(inputs_for(document, 3))), range(8)))
    assert len(lowered) == 1


def test_planning_stops_once_its_caller_has_left():
    document = decoder(3)
    checked = Program(document)
    finish(checked.prepare(inputs_for(document, 3)))
    for work in (lambda: Program(document), lambda: checked.prepare(inputs_for(document, 4))):
        with pytest.raises(Cancelled):
            watched(work)(lambda: True)
    assert checked.planned(inputs_for(document, 4)) is None and checked.planned(inputs_for(document, 3))


def test_what_it_says_it_holds_covers_what_it_holds_and_can_be_trimmed():
    filter = np.ones((3, 3, 3, 3), np.float32)
    nodes = [node("conv2d", f"v{n + 1}", {"paddings": [1, 1]}, input=f"v{n}", filter="w") for n in range(8)]
    checked = Program(program(nodes, ["v8"], {"w": filter}, v0=[1, 3, "h", 200]))
    finish(checked.prepare({"v0": np.ones((1, 3, 200, 200), np.float32)}))
    tracemalloc.start()
    try:
        said = checked.nbytes
        for height in range(201, 211):
            finish(checked.prepare({"v0": np.ones((1, 3, height, 200), np.float32)}))
        held = tracemalloc.get_traced_memory()[0]
        assert 3_000_000 < held <= checked.nbytes - said < 2 * held
        checked.trim(said)
        assert checked.nbytes <= said and tracemalloc.get_traced_memory()[0] < held / 4
    finally:
        tracemalloc.stop()


def test_packed_weights_count_and_a_mapped_file_does_not(tmp_path):
    weights = np.ones((1024, 1024), np.float32)
    (tmp_path / "w").write_bytes(weights.tobytes())
    with (tmp_path / "w").open() as file:
        mapped = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.float32).reshape(1024, 1024)
    for constant, copies in ((weights, 2), (mapped, 1)):
        checked = Program(program([node("matmul", "y", x="x", y="w")], ["y"], {"w": constant}, x=["n", 1024]))
        expected = pytest.approx(copies * weights.nbytes, rel=0.05)
        first = checked.prepare({"x": weights[:1]})
        assert checked.ready_bytes == expected and first.cost.scratch_bytes > weights.nbytes
        finish(first)
        assert checked.nbytes == expected and checked.prepare({"x": weights[:2]}).cost.scratch_bytes < weights.nbytes


def test_a_constant_in_a_format_is_laid_out_only_by_a_run_that_has_paid_for_it():
    laid = Formatted(np.arange(2**20, dtype=np.float32), (1024, 1024), "ba")
    checked = Program({"constants": {f"c{n}": laid for n in range(60)}, "outputs": ["c0"]})
    assert all(isinstance(constant, Formatted) for constant in checked.document["constants"].values())
    job = checked.prepare({})
    assert laid.data.nbytes <= job.cost.scratch_bytes < 4 * laid.data.nbytes
    assert finish(job)["c0"][1, :2].tolist() == [1, 1025]


def test_a_program_that_is_dropped_frees_its_weights_at_once():
    document = decoder(2)
    checked, weights = Program(document), weakref.ref(document["constants"]["w0"])
    gc.disable()
    try:
        checked.describe()
        finish(checked.prepare(inputs_for(document, 3), profile=Profile()))
        del checked, document
        assert weights() is None
    finally:
        gc.enable()


def test_a_long_program_takes_room_only_for_the_values_in_use(monkeypatch):
    """A small slice must not keep a large value alive, and recording must not hold every value at once."""
    nodes = []
    for n in range(100):
        cut = {"axes": [0], "starts": [0], "ends": [1]}
        nodes += [node("softmax", f"v{n + 1}", x=f"v{n}"), node("slice", f"s{n}", cut, input=f"v{n + 1}")]
    nodes.append(node("concat", "y", x=[f"s{n}" for n in range(100)]))
    x, checked = np.ones((256, 1024), np.float32), Program(program(nodes, ["y"], v0=["n", 1024]))
    monkeypatch.setattr(buffers, "empty", np.empty)
    job = checked.prepare({"v0": x})
    tracemalloc.start()
    try:
        finish(job)
        assert tracemalloc.get_traced_memory()[1] < 8 * x.nbytes
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        finish(job)
        assert tracemalloc.get_traced_memory()[1] - before <= sum(job.cost[:2])
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore:This process.*is multi-threaded")
def test_a_child_forked_amid_another_threads_first_run_works(monkeypatch):
    nodes = [node("neg", "d", x="c"), node("add", "y", x="x", y="d")]
    checked = Program(program(nodes, ["y"], {"c": np.ones(1, np.float32)}, x=[1]))
    inside, leave, parent = threading.Event(), threading.Event(), os.getpid()

    def pause_while_folding():
        if os.getpid() == parent:
            inside.set()
            leave.wait()
        return False

    thread = threading.Thread(target=checked.prepare({"x": [3]}).run, args=[pause_while_folding])
    thread.start()
    inside.wait()
    if not (child := os.fork()):
        threading.Timer(20, os._exit, [2]).start()
        os._exit(finish(checked.prepare({"x": [3]}))["y"].tolist() != [2])
    leave.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_a_profile_has_each_kernel_with_its_shapes_and_any_value_can_be_asked_for():
    document, profile = decoder(1), Profile()
    inputs = inputs_for(document, 3)
    results = finish(Program(document).prepare(inputs, outputs=["s0", "h1"], profile=profile))
    np.testing.assert_allclose(results["s0"], one_by_one(document, inputs, "numpy")["s0"], atol=1e-4)
    report = profile.document()
    assert [step["nodes"] for step in report["steps"]] == [[0, 1], [2], [3], [4], [5]]
    assert report["steps"][1]["shapes"] == {"inputs": [[3, WIDTH], [1, WIDTH]], "outputs": [[4, WIDTH]]}
    assert min(report["planning_ms"], report["compiling_ms"], *(step["ms"] for step in report["steps"])) > 0


def test_a_size_that_has_run_keeps_no_calls_and_can_still_be_costed_and_profiled():
    document, profile = decoder(2), Profile()
    checked, counts = Program(document), []
    for past in range(3, 9):
        checked.run(inputs_for(document, past, rows=300))
        gc.collect()
        counts.append(sum(type(each) is Call for each in gc.get_objects()))
    assert len(set(counts)) == 1
    job = checked.prepare(inputs_for(document, 4, rows=300), profile=profile)
    assert job.cost.scratch_bytes >= job.cost.result_bytes + 4 * 300 * 304  # the scores, beside the results
    finish(job)
    assert profile.document()["steps"][1]["shapes"]["outputs"] == [[304, WIDTH]]


def test_planning_records_nothing_and_tells_the_true_memory_where_nothing_needs_recording(monkeypatch):
    nodes = [node("matmul", "p", x="x", y="w"), node("rms_norm", "n", x="p"), node("matmul", "y", x="n", y="w")]
    checked = Program(program(nodes, ["y"], {"w": np.ones((256, 256), np.float32)}, x=["n", 256]))
    recordings, costs = counting(monkeypatch, groups.Group, "record"), {}
    monkeypatch.setattr(buffers, "empty", np.empty)
    for rows in (500, 501, 502, 2, 503, 504):  # two rows take another kernel
        x, before = np.ones((rows, 256), np.float32), len(recordings)
        job = checked.prepare({"x": x})
        assert len(recordings) == before
        tracemalloc.start()
        try:
            np.testing.assert_allclose(finish(job)["y"], 256, rtol=1e-5)
            costs[rows] = job.cost.scratch_bytes, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert len(recordings) == 4
    for said, taken in (costs[502], costs[504]):
        assert taken <= said < 1.5 * taken < costs[501][0]
