import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorpost_kernels
from tensorpost_kernels.programs import Program
from tensorpost_kernels.runtime.jobs import Cancelled, never

from .documents import node, program


def ops_of(document):
    return [(step["ops"], step["backend"], step["constant"]) for step in Program(document).describe()["plan"]]


def test_the_plan_shows_groups_and_leaves_out_unwanted_nodes():
    nodes = [
        node("transpose", "wt", {"perm": [1, 0]}, x="w"),
        node("matmul", "product", x="x", y="wt"),
        node("sin", "unwanted", x="x"),
        node("add", "biased", x="product", y="b"),
        node("relu", "y", x="biased"),
        node("gather", "first", x="y", index="zero"),
    ]
    document = program(nodes, ["first"], {"w": np.ones((4, 3), np.float32), "b": [1, 2, 3, 4], "zero": 0}, x=["n", 3])
    expected = [(["transpose"], "numpy", True), (["matmul", "add", "relu"], "jit", False), (["gather"], "jit", False)]
    assert ops_of(document) == expected
    assert tensorpost_kernels.compile(document)({"x": [[1, -2, -2]]})["first"].tolist() == [0, 0, 0, 1]


def test_nodes_that_read_only_constants_run_once():
    nodes = [node("reduce_sum", "total", x="c"), node("add", "y", x="x", y="total")]
    checked = Program(program(nodes, ["y"], {"c": np.ones(10_000, np.float32)}, x=["n"]))
    first = checked.prepare({"x": [1]})
    assert first.cost.work > 10_000 and first.run(never)["y"].tolist() == [10_001]
    later = checked.prepare({"x": [1, 2]})
    assert later.cost.work < 100 and later.run(never)["y"].tolist() == [10_001, 10_002]


def test_some_outputs_need_only_their_own_placeholders():
    run = tensorpost_kernels.compile(
        program([node("neg", "a", x="x"), node("neg", "b", x="y")], ["a", "b"], x=[1], y=[1])
    )
    assert {name: value.tolist() for name, value in run({"y": [2]}, outputs=["b"]).items()} == {"b": [-2]}


def test_dimension_names_in_attributes_follow_the_inputs():
    nodes = [
        node("slice", "head", {"axes": [0], "starts": [0], "ends": ["n"]}, input="table"),
        node("add", "y", x="x", y="head"),
    ]
    run = tensorpost_kernels.compile(program(nodes, ["y"], {"table": np.arange(9, dtype=np.float32)}, x=["n"]))
    for length in (2, 0, 5, 2):
        assert run({"x": np.ones(length, np.float32)})["y"].tolist() == list(range(1, length + 1))


@pytest.mark.parametrize("backend", ["numpy", "jit"])
def test_lists_and_several_outputs(backend):
    nodes = [
        node("split", {"out": ["left", "right"]}, {"axis": 1, "num": 2}, x="x"),
        node("sum", "both", x=["left", "right", "right"]),
        node("layer_norm", {"mean": "mean", "y": "unwanted"}, x="both"),
    ]
    results = tensorpost_kernels.compile(program(nodes, ["mean", "right"], x=["n", 4]))({"x": [[1, 2, 3, 4]]}, backend)
    assert (results["mean"].tolist(), results["right"].tolist()) == ([8.5], [[3, 4]])


def test_formats_come_in_and_go_out():
    nodes = [node("neg", "a", x="x"), node("reorder", "packed", {"format": "ba"}, x="a"), node("neg", "b", x="packed")]
    given = tensorpost_kernels.Formatted(np.array([1, 3, 2, 4], np.float32), (2, 2), "ba")
    results = tensorpost_kernels.compile(program(nodes, ["packed", "b"], x=[2, 2]))({"x": given})
    assert (results["packed"].data.tolist(), results["b"].tolist()) == ([-1, -3, -2, -4], [[1, 2], [3, 4]])


@pytest.mark.parametrize("backend", ["numpy", "jit"])
def test_results_share_memory_with_nothing(backend):
    constant, x = np.ones(4, np.float32), np.ones(4, np.float32)
    nodes = [
        node("reshape", name, {"shape": [2, 2]}, x=source) for name, source in [("a", "x"), ("b", "c"), ("d", "x")]
    ]
    run = tensorpost_kernels.compile(program(nodes, ["a", "b", "d", "x", "c"], {"c": constant}, x=[4]))
    constant[:] = 7
    for _ in range(2):
        for result in run({"x": x}, backend).values():
            assert (result == 1).all()
            result[...] = 0


@pytest.mark.parametrize("backend", ["numpy", "jit"])
def test_intermediates_are_freed_at_their_last_use(backend):
    nodes = [node("transpose", f"v{index + 1}", {"perm": [1, 0]}, x=f"v{index}") for index in range(200)]
    nodes[1::2] = [node("softmax", f"v{index + 1}", x=f"v{index}") for index in range(1, 200, 2)]
    checked, x = Program(program(nodes, ["v200"], v0=[60, 60])), np.ones((60, 60), np.float32)
    job = checked.prepare({"v0": x}, backend)
    job.run(never)
    tracemalloc.start()
    job.run(never)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= sum(job.cost[:2]) + 16_384 < 20 * x.nbytes


def test_a_run_stops_at_the_next_node_once_its_caller_has_left():
    nodes = [node("neg", f"v{index + 1}", x=f"v{index}") for index in range(10)]
    answers = iter([False, False, True])
    with pytest.raises(Cancelled):
        Program(program(nodes, ["v10"], v0=[1])).prepare({"v0": [1]}, "numpy").run(lambda: next(answers))


def test_one_program_serves_many_threads_and_sizes():
    nodes = [node("neg", "w", x="c"), node("matmul", "a", x="x", y="w"), node("relu", "y", x="a")]
    run = tensorpost_kernels.compile(program(nodes, ["y"], {"c": -np.eye(70, dtype=np.float32)}, x=["n", 70]))

    def is_right(rows):
        x = np.random.default_rng(rows).standard_normal((rows % 50 + 1, 70), np.float32)
        return np.array_equal(run({"x": x})["y"], np.maximum(x, 0))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(200)))
