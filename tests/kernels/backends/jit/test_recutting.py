"""A tape that is made from another size's gives the bits of one that is recorded."""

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


def inputs_at(batch, length):
    sizes = {"b": batch, "n": length}
    return {
        name: DATA.uniform(-1.9, 0.9, [sizes.get(dim, dim) for dim in dims]).astype("float32")
        for name, dims in VARYING.items()
    }


@pytest.mark.parametrize("nodes", NODES.values(), ids=NODES)
def test_any_order_of_sizes_gives_the_bits_of_a_fresh_recording(nodes, monkeypatch):
    sizes = [(batch, length) for batch in (1, 2, 3, WIDTH) for length in (1, 2, 3, 4, 5, 7, 8, 11, WIDTH, 13, 70, 100)]
    runs = [inputs_at(*each) for each in random.Random(0).sample(sizes, len(sizes))]
    checked, fresh = (Program(program(nodes, ["y"], CONSTANTS, **VARYING)) for _ in range(2))
    results = [checked.run(inputs, "jit")["y"] for inputs in runs]
    monkeypatch.setattr(taping, "can_be_recut", lambda *_: False)
    for inputs, result in zip(runs, results, strict=True):
        np.testing.assert_array_equal(result, fresh.run(inputs, "jit")["y"], strict=True)


def test_a_layer_is_recorded_once_for_each_doubling_of_its_rows(monkeypatch):
    nodes = [
        *NODES["gather from table along 0"],
        node("reshape", "r", {"shape": [0, 0, -1]}, x="y"),
        node("layer_norm", "n", {"begin_norm_axis": 2}, x="r", scale="bias"),
        node("matmul", "p", x="n", y="w"),
        node("add", "out", x="p", y="y"),
    ]
    checked, recorded, record = Program(program(nodes, ["out"], CONSTANTS, **VARYING)), [], groups.Group.record
    monkeypatch.setattr(groups.Group, "record", lambda *given: recorded.append(length) or record(*given))
    for length in range(8, 40):
        checked.run(inputs_at(1, length))
    assert recorded == [8] * 4 + [16] * 4 + [32] * 4
