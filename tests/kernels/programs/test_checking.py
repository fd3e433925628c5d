import tracemalloc

import numpy as np
import pytest

import tensorpost_kernels
from tensorpost_kernels import InvalidRequest, NotFound, TooLarge
from tensorpost_kernels.programs import Program
from tensorpost_kernels.programs.graph import MAX_NODES
from tensorpost_tensors.dtypes import ALL, NUMPY

from .documents import node, program

NEGATE = node("neg", "a", x="x")


@pytest.mark.parametrize("dtype", ALL)
def test_a_placeholder_may_have_any_dtype(dtype):
    run = tensorpost_kernels.compile(
        program([node("equal", "same", x="x", y="x")], ["same", "x"], dtype=dtype, x=["n"])
    )
    results = run({"x": [1, 0]})
    assert results["same"].tolist() == [True, True]
    assert results["x"].dtype == NUMPY[dtype]


def test_names_pass_through_and_computed_dimensions_are_null():
    nodes = [node("reduce_sum", "sums", {"dim": [1]}, x="x"), node("reshape", "flat", {"shape": [-1]}, x="x")]
    described = Program(program(nodes, ["sums", "flat"], x=["batch", 3])).describe()
    assert described["inputs"] == {"x": {"dtype": "float32", "shape": ["batch", 3]}}
    assert [output["shape"] for output in described["outputs"].values()] == [["batch"], [None]]


@pytest.mark.parametrize(
    ("nodes", "field", "words"),
    [
        ([node("neg", "a", x="b"), node("neg", "b", x="x")], "nodes[0].inputs.x", "earlier node"),
        ([node("neg", "a", x="a")], "nodes[0].inputs.x", "earlier node"),
        ([NEGATE, NEGATE], "nodes[1].outputs.out", "written by nodes[0]"),
        ([node("neg", "x", x="x")], "nodes[0].outputs.out", "a placeholder"),
        (
            [node("cast", "h", {"out_dtype": "half"}, x="x"), node("add", "a", x="x", y="h")],
            "nodes[1].inputs.y",
            "float16",
        ),
        ([node("reshape", "a", {"shape": ["m", 3]}, x="x")], "nodes[0].attrs.shape", "'m'"),
        ([node("split", {"out": ["a"]}, {"axis": 1, "num": 3}, x="x")], "nodes[0].outputs.out", "3 tensors"),
        ([node("add", "a", x="x", y=2)], "nodes[0].inputs.y", "constants"),
        ([node("add", "a", x="x")], "nodes[0].inputs.y", "required"),
        ([NEGATE | {"outputs": {}}], "nodes[0].outputs", "at least one"),
        ([NEGATE | {"atrs": {}}], "nodes[0].atrs", "attrs"),
        ([NEGATE, 7], "nodes[1]", "map"),
        ([node("neg", "b", x="x")], "outputs", "'a'"),
    ],
)
def test_a_fault_names_its_node(nodes, field, words):
    with pytest.raises(InvalidRequest) as refusal:
        Program(program(nodes, ["a"], x=["n", 3]))
    assert refusal.value.field == field
    assert words in str(refusal.value) and field in str(refusal.value)


@pytest.mark.parametrize(
    "layout", [{"format": "coo", "indices": [[0], [7]], "data": [4]}, {"format": "aB4b", "data": [1] * 4}]
)
def test_a_constant_that_breaks_its_format_is_refused_at_once(layout):
    with pytest.raises(InvalidRequest) as refusal:
        Program(program([NEGATE], ["a"], {"x": {"dtype": "int64", "shape": [1, 2]} | layout}))
    assert refusal.value.field.startswith("constants.x.")


def test_an_unknown_operator_names_its_node_and_the_nearest():
    with pytest.raises(NotFound, match=r"nodes\[0\].op.*'tanh'"):
        Program(program([NEGATE | {"op": "tnah"}], ["a"], x=[1]))


def test_one_dimension_with_two_sizes_names_the_node():
    run = tensorpost_kernels.compile(program([NEGATE, node("add", "b", x="a", y="y")], ["b"], x=["n"], y=["n"]))
    with pytest.raises(InvalidRequest, match=r"'n' is 1 in 'y', but 2 in 'x'.*nodes\[1\]") as refusal:
        run({"x": [1, 2], "y": [1]})
    assert refusal.value.field == "inputs.y"


@pytest.mark.parametrize(
    ("inputs", "field"),
    [({}, "inputs.x"), ({"x": np.zeros((2, 3))}, "inputs.x"), ({"x": [[1, 2]]}, "inputs.x"), ({"X": 1}, "inputs.X")],
)
def test_inputs_must_fit_their_placeholders(inputs, field):
    with pytest.raises(InvalidRequest) as refusal:
        tensorpost_kernels.compile(program([NEGATE], ["a"], x=["n", 3]))(inputs)
    assert refusal.value.field == field


def test_what_needs_sizes_is_checked_before_any_node_runs():
    checked = Program(program([NEGATE, node("reshape", "b", {"shape": [-1, 2]}, x="a")], ["b"], x=["n"]))
    with pytest.raises(InvalidRequest) as refusal:
        checked.prepare({"x": [1, 2, 3]})
    assert refusal.value.field == "nodes[1].attrs.shape"


def test_a_fault_in_the_data_names_its_node():
    run = tensorpost_kernels.compile(
        program([NEGATE, node("gather", "b", x="a", index="i")], ["b"], {"i": [2]}, x=["n"])
    )
    assert run({"x": [1, 2, 3]})["b"].tolist() == [-3]
    with pytest.raises(InvalidRequest) as refusal:
        run({"x": [1, 2]})
    assert refusal.value.field == "nodes[1].inputs.index"


def test_a_named_back_end_that_lacks_a_node_is_an_error():
    run = tensorpost_kernels.compile(program([node("softmax", "a", x="x")], ["a"], dtype="float64", x=[1]))
    with pytest.raises(InvalidRequest, match="jit back end cannot") as refusal:
        run({"x": [1]}, "jit")
    assert refusal.value.field == "nodes[0].backend"


def test_names_are_any_text_and_stay_text():
    first, second, dimension = '"); import os #', "", "%v1 \n 名"
    nodes = [
        node("neg", first, x="x"),
        node("neg", second, x=first),
        node("reshape", "X", {"shape": [1, dimension]}, x=second),
    ]
    checked = Program(program(nodes, ["X", first], x=[dimension]))
    assert checked.describe()["outputs"]["X"]["shape"] == [1, dimension]
    results = tensorpost_kernels.compile(checked.document)({"x": [1, 2]})
    assert (results["X"].tolist(), results[first].tolist()) == ([[1, 2]], [-1, -2])


def test_a_bare_constant_takes_the_dtype_of_each_node_that_reads_it():
    nodes = [
        node("add", "a", x="x", y="c"),
        node("cast", "d", {"out_dtype": "float64"}, x="x"),
        node("add", "b", x="d", y="c"),
    ]
    document = program(nodes, ["a", "b", "c"], {"c": 0.1}, "float16", x=[])
    for each in (document, Program(document).document):
        results = tensorpost_kernels.compile(each)({"x": 0})
        assert (results["a"], results["b"], results["c"]) == (np.float16(0.1), 0.1, np.float32(0.1))


def test_the_longest_program_runs_and_a_longer_one_is_refused():
    nodes = [node("add", f"v{index + 1}", x=f"v{index}", y="one") for index in range(MAX_NODES)]
    document = program(nodes, [f"v{MAX_NODES}"], {"one": 1}, v0=["n"])
    assert tensorpost_kernels.compile(document)({"v0": [0, 5]})[f"v{MAX_NODES}"].tolist() == [MAX_NODES, MAX_NODES + 5]
    with pytest.raises(TooLarge):
        Program(document | {"nodes": [*nodes, NEGATE]})


@pytest.mark.parametrize("backend", ["numpy", "jit"])
def test_a_mask_of_minus_a_billion_works_in_float16_also_once_it_is_stored(backend):
    nodes = [
        node("sub", "hidden", x="one", y="mask"),
        node("mul", "penalty", x="hidden", y="huge"),
        node("add", "masked", x="x", y="penalty"),
        node("softmax", "y", x="masked"),
    ]
    document = program(nodes, ["y"], {"one": 1, "huge": -1e9}, "float16", x=["n"], mask=["n"])
    for each in (document, Program(document).document):
        run = tensorpost_kernels.compile(each)
        for count in (3, 4):
            result = run({"x": [1, 2, 3, 4][:count], "mask": [1, 1, 0, 0][:count]}, backend)["y"]
            assert result.dtype == np.float16
            np.testing.assert_allclose(result, [0.269, 0.731, 0, 0][:count], atol=1e-3)
    with pytest.raises(InvalidRequest, match="share a dtype"):
        Program(document | {"constants": {"one": 1, "huge": np.float32(2)}})


def test_a_large_float32_constant_beside_float16_is_refused_without_being_copied():
    document = program([node("mul", "y", x="x", y="w")], ["y"], {"w": np.ones(2**22, np.float32)}, "float16", x=[1])
    tracemalloc.start()
    try:
        with pytest.raises(InvalidRequest, match="share a dtype"):
            Program(document)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()
