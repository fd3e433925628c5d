"""Sizes that are computed from shapes or from data, branches, and functions."""

import numpy as np
import pytest

from tensorpost_kernels import InvalidRequest, compile
from tensorpost_kernels.programs import Program

from .written import imported, noise, operators_in

SPLIT_HEADS = """m (float[batch, length, 6] x) => (float[batch, length, 2, 3] y)
    <int64 zero = {0}, int64 one = {1}, int64[1] front = {0}, int64[2] tail = {-1, 3}> {
    s = Shape(x)
    b = Gather(s, zero)
    l = Gather(s, one)
    b1 = Unsqueeze(b, front)
    l1 = Unsqueeze(l, front)
    target = Concat<axis = 0>(b1, l1, tail)
    y = Reshape(x, target)
}"""


@pytest.mark.parametrize("shape", [(2, 5, 6), (1, 1, 6), (2, 0, 6), (0, 3, 6)])
def test_shape_arithmetic_becomes_an_attribute(shape):
    document = imported(SPLIT_HEADS)
    assert operators_in(document) == {"reshape": 1}
    assert compile(document)({"x": noise(*shape)})["y"].shape == (*shape[:2], 2, 3)


def test_outputs_show_the_names_in_the_file_but_are_not_held_to_them():
    document = imported(
        "m (float[n, 2] x) => (float[twice, 2] y, float[n, 2] z) { y = Concat<axis = 0>(x, x) z = Neg(y) }"
    )
    described = Program(document).describe()
    assert described["inputs"] == {"x": {"dtype": "float32", "shape": ["n", 2]}}
    assert described["outputs"]["y"]["shape"] == ["twice", 2]
    assert compile(document)({"x": noise(3, 2)})["z"].shape == (6, 2)


def test_a_size_that_turns_out_negative_still_means_the_rest():
    model = compile(
        imported("""m (float[n] x, float[6] w) => (int64[2] y) <int64[1] two = {2}> {
            n = Shape(x)
            less = Sub(n, two)
            target = Concat<axis = 0>(less, two)
            r = Reshape(w, target)
            y = Shape(r)
        }""")
    )
    for count in (1, 5):
        assert model({"x": noise(count), "w": noise(6)})["y"].tolist() == [3, 2]


def test_a_size_may_come_from_data():
    model = compile(
        imported("""m (float[n] x) => (int64[m] y) <int64 zero = {0}, int64 one = {1}> {
            total = ReduceSum<keepdims = 0>(x)
            count = Cast<to = 7>(total)
            y = Range(zero, count, one)
        }""")
    )
    for x in ([1.5, 2], [0.5], [-3]):
        assert model({"x": x})["y"].tolist() == list(range(int(sum(x))))


def test_the_branches_of_an_if_may_differ_in_rank():
    model = compile(
        imported("""m (float[n, k] x) => (y) <int64[1] one = {1}> {
            k = Shape<start = 1>(x)
            single = Equal(k, one)
            z = If(single) <
                then_branch = a () => (s) { s = Squeeze(x, one) },
                else_branch = b () => (i) { i = Identity(x) }>
            y = Neg(z)
        }""")
    )
    assert model({"x": [[1], [2]]})["y"].tolist() == [-1, -2]
    assert model({"x": [[1, 2]]})["y"].tolist() == [[-1, -2]]


@pytest.mark.parametrize(("outer", "inner", "expected"), [(1, 1, 6), (1, 0, 9), (0, 1, -3), (0, 0, -3)])
def test_branches_nest_and_share_no_node(outer, inner, expected):
    model = compile(
        imported("""m (bool p, bool q, float x) => (float y, float square) {
            y = If(p) <
                then_branch = a () => (r) {
                    r = If(q) <then_branch = c () => (t) { t = Add(x, x) }, else_branch = d () => (u) { u = Mul(x, x) }>
                },
                else_branch = b () => (v) { v = Neg(x) }>
            square = Mul(x, x)
        }""")
    )
    outputs = model({"p": bool(outer), "q": bool(inner), "x": 3})
    assert (outputs["y"], outputs["square"]) == (expected, 9)


def test_a_loop_with_a_fixed_count_is_unrolled():
    model = imported("""m (float[2] x) => (y, all) <int64 turns = {3}> {
        y, all = Loop(turns, "", x) <body = b (int64 i, bool c, float[2] v) => (d, w, s) {
            d = Identity(c)
            w = Add(v, v)
            s = Identity(v)
        }>
    }""")
    outputs = compile(model)({"x": [1, 3]})
    assert (outputs["y"].tolist(), outputs["all"].tolist()) == ([8, 24], [[1, 3], [2, 6], [4, 12]])


def test_local_functions_take_attributes_and_defaults():
    model = imported("""m (float[n] x) => (float[n] y) { h = local.Twice<slope = 0.5>(x) y = local.Twice(h) }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        Twice <slope: float = 0.1> (a) => (c) {
            b = local.Once<by = @slope>(a)
            c = local.Once<by = @slope>(b)
        }
        <domain: "local", opset_import: ["" : 18]>
        Once <by> (a) => (b) { b = LeakyRelu<alpha: float = @by>(a) }""")
    np.testing.assert_allclose(compile(model)({"x": [-400, 1]})["y"], [-1, 1], rtol=1e-6)


def test_outputs_may_be_inputs_constants_or_each_other():
    model = imported("m (float[1] x) => (x, a, b, c, w) <float[1] w = {7}> { a = Neg(x) b = Neg(x) c = Identity(x) }")
    outputs = compile(model)({"x": [2]})
    assert {name: array.item() for name, array in outputs.items()} == {"x": 2, "a": -2, "b": -2, "c": 2, "w": 7}


def test_nodes_may_stand_in_any_order_and_dead_ones_are_ignored():
    model = imported("m (float[1] x) => (y) { y = Neg(h) unused = local.Mystery(x) h = Add(x, x) }")
    assert compile(model)({"x": [2]})["y"].tolist() == [-4]


def test_sizes_that_a_converter_left_nameless_may_differ():
    model = imported('m (float["?", "?"] x) => (y) { y = Transpose(x) }')
    assert compile(model)({"x": noise(2, 3)})["y"].shape == (3, 2)


def test_an_error_in_a_run_quotes_the_node():
    model = compile(imported('m (float[n] x, float[k] w) => (y) { ["/block/Add"] y = Add(x, w) }'))
    with pytest.raises(InvalidRequest, match="/block/Add"):
        model({"x": noise(2), "w": noise(3)})


def test_a_piece_can_be_taken_from_a_sequence_of_unknown_length():
    model = imported("""m (float[n] x, int64[k] sizes) => (y, z) <int64 one = {1}, int64 two = {2}> {
        pieces = SplitToSequence(x, sizes)
        y = SequenceAt(pieces, one)
        pairs = SplitToSequence(x, two)
        z = SequenceAt(pairs, two)
    }""")
    outputs = compile(model)({"x": [0, 1, 2, 3, 4], "sizes": [1, 3, 1]})
    assert (outputs["y"].tolist(), outputs["z"].tolist()) == ([1, 2, 3], [4])


def test_a_rank_that_holds_in_one_branch_is_not_assumed_outside_it():
    text = """m (float[n, 1, k] x, bool flat) => (y, rank) <int64[1] one = {1}> {
        h = If(flat) <then_branch = a () => (s) { s = Squeeze(x, one) }, else_branch = b () => (i) { i = Identity(x) }>
        y = If(flat) <then_branch = c () => (t) { t = Neg(h) }, else_branch = d () => (u) { u = Conv(h, w) }>
        sizes = Shape(h)
        rank = Size(sizes)
    }"""
    model = compile(imported(text, w=noise(1, 1, 2)))
    assert [model({"x": noise(2, 1, 4), "flat": flat})["rank"] for flat in (True, False)] == [2, 3]
