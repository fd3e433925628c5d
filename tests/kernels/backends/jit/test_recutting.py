"""A tape that is made from another size's gives the bits of one that is recorded."""

import itertools
import random

import numpy as np
import pytest

from tensorpost_kernels.backends.jit import groups, taping
from tensorpost_kernels.programs import Program

from ...programs.documents import node, program

WIDTH = 12  # among the lengths below, so that sizes also agree by chance
DATA = np.random.default_rng(0)
SHAPES = {"table": (40, WIDTH), "w": (WIDTH, WIDTH), "stack": (3, WIDTH, WIDTH), "bias": (WIDTH,), "half": ()}
CONSTANTS = {name: DATA.standard_normal(shape, np.float32) for name, shape in SHAPES.items()}
VARYING = {
    "x": ["b", "n", WIDTH],
    "each_row": ["b", "n", 1],
    "each_item": ["b", 1, WIDTH],
    "each_place": ["n", WIDTH],
    "vector": [WIDTH],
    "matrix": [WIDTH, WIDTH],
    "flat": ["b", "n"],
}
PRODUCT = node("matmul", "p", x="x", y="w")
SKIP_FIRST = {"axes": [0], "starts": [1], "ends": [99]}
NODES = {
    **{f"product plus {name}": [PRODUCT, node("add", "y", x="p", y=name)] for name in ("bias", *list(VARYING)[:5])},
    **{f"x times {name}": [node("mul", "y", x="x", y=name)] for name in ("half", "bias", *list(VARYING)[:5])},
    "varying weights": [node("matmul", "y", x="x", y="matrix")],
    "a stack of weights": [node("unsqueeze", "u", {"axes": [1]}, x="x"), node("matmul", "y", x="u", y="stack")],
    "fc": [node("fc", "y", {"in_num_col_dims": 2}, input="x", w="w", bias="bias")],
    "an offset input": [
        node("concat", "c", x=["x", "x"]),
        node("slice", "s", SKIP_FIRST, input="c"),
        node("exp", "y", x="s"),
    ],
    **{f"norm from {axis}": [node("rms_norm", "y", {"begin_norm_axis": axis}, x="x")] for axis in (1, 2)},
    "only a mean": [node("layer_norm", {"mean": "y"}, {"begin_norm_axis": 2}, x="x")],
    "residual norm": [node("add_rms_norm", "y", {"begin_norm_axis": 2}, x="x", residual="x", scale="vector")],
    **{
        f"gather from {table} along {axis}": [
            node("cast", "index", {"out_dtype": "int64"}, x="flat"),
            node("gather", "y", {"axis": axis}, x=table, index="index"),
        ]
        for table, axis in [("table", 0), ("table", 1), ("bias", 0), ("stack", 0), ("each_place", 0)]
    },
}


def inputs_for(shapes, **sizes):
    return {
        name: DATA.uniform(-1.9, 0.9, [sizes.get(dim, dim) for dim in dims]).astype("float32")
        for name, dims in shapes.items()
    }


def assert_as_if_recorded(document, runs, monkeypatch):
    runs = random.Random(0).sample(runs, len(runs))
    checked, fresh = Program(document), Program(document)
    results = [checked.run(inputs, "jit") for inputs in runs]
    monkeypatch.setattr(taping, "can_be_recut", lambda *_: False)
    for inputs, result in zip(runs, results, strict=True):
        for name, expected in fresh.run(inputs, "jit").items():
            np.testing.assert_array_equal(result[name], expected, strict=True)


@pytest.mark.parametrize("nodes", NODES.values(), ids=NODES)
def test_any_order_of_sizes_gives_the_bits_of_a_fresh_recording(nodes, monkeypatch):
    lengths = (1, 2, 3, 4, 5, 7, 8, 11, WIDTH, 13, 70, 100)
    runs = [inputs_for(VARYING, b=batch, n=length) for batch in (1, 2, 3, WIDTH) for length in lengths]
    assert_as_if_recorded(program(nodes, ["y"], CONSTANTS, **VARYING), runs, monkeypatch)


@pytest.mark.parametrize("shape", [(1, 5, WIDTH), (5, WIDTH), (5, 1)])
@pytest.mark.parametrize("first", [PRODUCT, node("exp", "p", x="x")], ids=["product", "chain"])
def test_a_constant_that_has_all_rows_of_one_item_is_repeated_for_several(first, shape):
    constants = CONSTANTS | {"places": DATA.standard_normal(shape, np.float32)}
    document = program([first, node("add", "y", x="p", y="places")], ["y"], constants, x=["b", 5, WIDTH])
    checked = Program(document)
    for batch in (1, 2, 3):
        inputs = inputs_for(VARYING, b=batch, n=5)
        expected = Program(document).run({"x": inputs["x"]}, "numpy")["y"]
        np.testing.assert_allclose(checked.run({"x": inputs["x"]}, "jit")["y"], expected, atol=1e-5)


HEADS = {"q": ["b", 4, "n", 8], "k": ["b", 2, "m", 8], "v": ["b", 2, "m", 6]}
MASKS = {"keys": ["b", 1, 1, "m"], "pairs": ["n", "m"], "queries": ["n", 1]}
OPERANDS = {"query": "q", "key": "k", "value": "v"}
EVERY_OTHER = {"axes": [3], "starts": [0], "ends": [99], "strides": [2]}
ATTENTIONS = {
    "plain": [node("attention", "y", **OPERANDS)],
    "only lse": [node("attention", {"lse": "y"}, **OPERANDS)],
    "to itself": [node("attention", "y", query="q", key="q", value="q")],
    "causal, in a window": [node("attention", "y", {"causal": "bottom_right", "window": [3, 0]}, **OPERANDS)],
    **{f"a mask of {name}": [node("attention", "y", mask=name, **OPERANDS)] for name in MASKS},
    "tokens as heads": [
        node("transpose", "t", {"perm": [0, 2, 1, 3]}, x="k"),
        node("attention", "a", query="t", key="t", value="t"),
        node("transpose", "y", {"perm": [0, 2, 1, 3]}, x="a"),
    ],
    "values with gaps": [
        node("strided_slice", "s", EVERY_OTHER, x="v"),
        node("attention", "y", **OPERANDS | {"value": "s"}),
    ],
    "a head size that varies": [
        node("transpose", "t", {"perm": [0, 1, 3, 2]}, x="k"),
        node("neg", "u", x="t"),
        node("reshape", "r", {"shape": [0, 1, 16, -1]}, x="u"),
        node("attention", "y", query="r", key="r", value="r"),
    ],
}


@pytest.mark.parametrize("nodes", ATTENTIONS.values(), ids=ATTENTIONS)
def test_attention_at_any_order_of_sizes_gives_the_bits_of_a_fresh_recording(nodes, monkeypatch):
    sizes = itertools.product((1, 3), (1, 2, 8, 9, 40), (1, 2, 8, 40, 257, 600))
    runs = [inputs_for(HEADS | MASKS, b=batch, n=queries, m=keys) for batch, queries, keys in sizes]
    assert_as_if_recorded(program(nodes, ["y"], **HEADS | MASKS), runs, monkeypatch)


@pytest.fixture
def recorded(monkeypatch):
    names, record = [], groups.Group.record
    monkeypatch.setattr(
        groups.Group, "record", lambda group, inputs: names.append(group.call.operator.name) or record(group, inputs)
    )
    return names


def test_a_layer_is_recorded_once_for_all_lengths(recorded):
    nodes = [
        *NODES["gather from table along 0"],
        node("strided_slice", "places", {"axes": [0], "starts": [0], "ends": ["n"]}, x="table"),
        node("unsqueeze", "each", {"axes": [0]}, x="places"),
        node("add", "placed", x="y", y="each"),
        node("layer_norm", "n", {"begin_norm_axis": 2}, x="placed", scale="bias"),
        node("matmul", "p", x="n", y="w"),
        node("reshape", "r", {"shape": [0, 0, 3, -1]}, x="p"),
        node("transpose", "t", {"perm": [0, 2, 1, 3]}, x="r"),
        node("attention", "a", query="t", key="t", value="t"),
        node("transpose", "out", {"perm": [0, 2, 1, 3]}, x="a"),
    ]
    checked = Program(program(nodes, ["out"], CONSTANTS, **VARYING))
    for length in range(4, 40):
        checked.run(inputs_for(VARYING, b=1, n=length))
    assert recorded == ["cast", "gather", "add", "layer_norm", "matmul", "attention"]


def test_work_too_long_to_go_without_a_checkpoint_is_recorded(recorded):
    weights = {"w": np.ones((8192, 256), np.float32)}
    checked = Program(program([PRODUCT], ["p"], weights, x=["n", 8192]))
    for rows, count in ((4, 1), (500, 1), (600, 2), (5, 2)):
        assert (checked.run({"x": np.ones((rows, 8192), np.float32)})["p"] == 8192).all() and len(recorded) == count
