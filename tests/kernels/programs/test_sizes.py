"""Attributes that values feed, branches, and sizes that come from data."""

import numpy as np
import pytest

import tensorpost_kernels
from tensorpost_kernels import InvalidRequest, TooLarge
from tensorpost_kernels.programs import Profile, Program
from tensorpost_kernels.runtime.jobs import Job, finish, never

from .documents import node, program


def fed(name):
    return {"value": name}


def with_placeholder(document, name, dtype, shape):
    return document | {"placeholders": document["placeholders"] | {name: {"dtype": dtype, "shape": shape}}}


def swapped_sizes():
    nodes = [
        node("shape", "sizes", x="x"),
        node("gather", "swapped", x="sizes", index="order"),
        node("neg", "a", x="x"),
        node("reshape", "y", {"shape": fed("swapped")}, x="a"),
    ]
    return program(nodes, ["y"], {"order": [1, 0]}, x=["rows", "columns"])


def test_sizes_from_shapes_are_worked_out_before_anything_runs():
    checked = Program(Program(swapped_sizes()).document)
    assert checked.describe()["outputs"]["y"] == {"dtype": "float32", "shape": [None, None]}
    assert [step["ops"] for step in checked.describe()["plan"]] == [["neg"], ["reshape"]]
    for shape in [(2, 3), (5, 1), (2, 3)]:
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        job = checked.prepare({"x": x})
        assert job.is_whole and job.outputs["y"].shape == shape[::-1]
        np.testing.assert_array_equal(job.run(never)["y"], -x.reshape(shape[::-1]))


def test_a_hint_names_what_the_check_cannot_and_is_never_enforced():
    document = swapped_sizes() | {"hints": {"y": {"dtype": "float32", "shape": ["columns", 7]}}}
    checked = Program(Program(document).document)
    assert checked.describe()["outputs"]["y"]["shape"] == ["columns", 7]
    assert finish(checked.prepare({"x": [[1, 2]]}))["y"].shape == (2, 1)


def test_the_data_of_a_small_input_decides_a_shape_in_each_run():
    nodes = [node("add", "next", x="axis", y="one"), node("reduce_sum", "y", {"dim": fed("next")}, x="x")]
    checked = Program(with_placeholder(program(nodes, ["y"], {"one": 1}, x=[2, 3]), "axis", "int64", []))
    assert checked.describe()["outputs"]["y"] == {"dtype": None, "shape": None}
    for axis, expected in [(-1, [2, 2, 2]), (0, [3, 3]), (-1, [2, 2, 2])]:
        job = checked.prepare({"x": np.ones((2, 3), np.float32), "axis": axis})
        assert job.is_whole and job.run(never)["y"].tolist() == expected
    with pytest.raises(InvalidRequest) as refusal:
        checked.prepare({"x": np.ones((2, 3), np.float32), "axis": 5})
    assert refusal.value.field == "nodes[1].attrs.dim"


def counted():
    nodes = [
        node("reduce_sum", "total", x="x"),
        node("cast", "count", {"out_dtype": "int64"}, x="total"),
        node("neg", "a", x="x"),
        node("tensorpost.expand", "wide", {"shape": fed("count")}, x="total"),
        node("concat", "y", x=["a", "wide"]),
    ]
    return program(nodes, ["y", "a"], x=["n"])


@pytest.mark.parametrize("backend", ["auto", "numpy"])
def test_a_size_from_computed_data_starts_a_stage_with_its_own_cost(backend):
    checked = Program(counted())
    first = checked.prepare({"x": [1, 2]}, backend)
    rest = first.run(never)
    assert not first.is_whole and isinstance(rest, Job) and rest.is_whole
    assert {name: value.tolist() for name, value in rest.run(never).items()} == {"y": [-1, -2, 3, 3, 3], "a": [-1, -2]}
    assert checked.prepare({"x": [1e12, 0]}, backend).run(never).cost.result_bytes > 1e12


def test_a_value_that_feeds_an_attribute_must_be_small():
    document = with_placeholder(
        program([node("reshape", "y", {"shape": fed("s")}, x="x")], ["y"], x=[1]), "s", "int64", ["n"]
    )
    with pytest.raises(TooLarge, match="decides sizes"):
        Program(document).prepare({"x": [1], "s": np.ones(5000, np.int64)})


def branches(flag):
    nodes = [
        *flag,
        node("logical_not", "otherwise", x="flag"),
        node("reshape", "pairs", {"shape": [-1, 2]}, x="x") | {"when": "flag"},
        node("neg", "y", x="pairs") | {"when": "flag"},
        node("neg", "only_for_the_second", x="x"),
        node("exp", "y", x="only_for_the_second") | {"when": "otherwise"},
        node("neg", "z", x="y"),
    ]
    return program(nodes, ["z"], {"two": np.int64([2]), "zero": np.float32(0)}, x=["n"])


def test_only_the_branch_that_is_taken_is_checked_and_run():
    by_size = [node("shape", "sizes", x="x"), node("equal", "flag", x="sizes", y="two")]
    by_data = [node("reduce_sum", "total", x="x"), node("greater", "flag", x="total", y="zero")]
    for flag in (by_size, by_data):
        checked, profile = Program(Program(branches(flag)).document), Profile()
        assert finish(checked.prepare({"x": [1, 2]}, profile=profile))["z"].tolist() == [[1, 2]]
        ran = {index for step in profile.document()["steps"] for index in step["nodes"]}
        assert 6 not in ran and (5 not in ran or flag is by_data)  # node 5 comes before such a flag is known
        assert finish(checked.prepare({"x": [0, 0, 0]}))["z"].tolist() == [-1, -1, -1]


@pytest.mark.parametrize(
    ("flags", "outputs", "field", "words"),
    [
        ([True, True], ["y"], "nodes[1].when", "only one"),
        ([False, False], ["y"], "outputs", "no node writes 'y'"),
        ([False, False], ["z"], "nodes[2].inputs.x", "no node has written"),
    ],
)
def test_exactly_one_branch_must_write_a_value(flags, outputs, field, words):
    nodes = [node("neg", "y", x="x") | {"when": "a"}, node("exp", "y", x="x") | {"when": "b"}, node("neg", "z", x="y")]
    document = with_placeholder(with_placeholder(program(nodes, ["y", "z"], x=[1]), "a", "bool", []), "b", "bool", [])
    with pytest.raises(InvalidRequest, match=words) as refusal:
        Program(document).prepare({"x": [1], "a": flags[0], "b": flags[1]}, outputs=outputs)
    assert refusal.value.field == field


@pytest.mark.parametrize(
    ("nodes", "field"),
    [
        ([node("reshape", "y", {"shape": fed("absent")}, x="x")], "nodes[0].attrs.shape"),
        ([node("reshape", "y", {"shape": {"valeu": "x"}}, x="x")], "nodes[0].attrs.shape.valeu"),
        ([node("neg", "y", x="x") | {"when": "absent"}], "nodes[0].when"),
        ([node("neg", "y", x="x") | {"when": 1}], "nodes[0].when"),
        ([node("neg", "y", x="x") | {"name": 1}], "nodes[0].name"),
        ([node("neg", "y", x="x") | {"when": "x"}], "nodes[0].when"),
        ([node("neg", "y", x="x"), node("neg", "y", x="x") | {"when": "x"}], "nodes[1].outputs.out"),
        ([node("neg", "y", x=name) | {"when": "x"} for name in "xy"], "nodes[1].outputs.out"),
    ],
)
def test_a_fault_in_a_feed_or_a_branch_names_its_field(nodes, field):
    with pytest.raises(InvalidRequest) as refusal:
        tensorpost_kernels.compile(program(nodes, ["y"], x=[1]))({"x": [1]})
    assert refusal.value.field == field


def test_errors_quote_the_name_of_the_node_at_fault_and_not_of_its_twin():
    nodes = [node("reshape", out, {"shape": [2]}, x=x) | {"name": f"to {out}"} for x, out in ("ac", "bd")]
    run = tensorpost_kernels.compile(program(nodes, ["c", "d"], a=["m"], b=["n"]))
    with pytest.raises(InvalidRequest, match="named 'to d'") as refusal:
        run({"a": [1, 2], "b": [1]})
    assert refusal.value.field == "nodes[1].attrs.shape"


@pytest.mark.parametrize("reduced", [False, True])
@pytest.mark.parametrize(
    ("shape", "declared", "given"),
    [
        ([0, 0, 2, 4], {"x": ["batch", "length", 8]}, {"x": (3, 0, 8)}),
        (["n", 3], {"x": [2, 3], "z": ["n"]}, {"x": (2, 3), "z": (0,)}),
    ],
)
def test_a_size_of_zero_never_gives_another_shape_than_the_declared_one(shape, declared, given, reduced):
    nodes = [node("reshape", "y", {"shape": shape}, x="x"), node("reduce_sum", "total", x="y")]
    run = tensorpost_kernels.compile(program(nodes, ["total" if reduced else "y"], **declared))
    with pytest.raises(InvalidRequest, match="declares") as refusal:
        run({name: np.ones(each, np.float32) for name, each in given.items()})
    assert refusal.value.field == "nodes[0].attrs"


def test_a_walk_binds_each_node_and_works_out_the_sizes_that_its_caller_skips():
    walked = Program(swapped_sizes()).walk({"x": [[1, 2, 3]]}, {})
    assert [call.results[0].shape for _, call in walked] == [(2,), (2,), (1, 3), (3, 1)]
    with pytest.raises(InvalidRequest, match="depend on the data of 'count'"):
        list(Program(counted()).walk({"x": [1, 2]}, {}))
