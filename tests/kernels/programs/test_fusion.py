import numpy as np
import pytest

import tensorpost_kernels
from tensorpost_kernels.backends.jit import groups
from tensorpost_kernels.programs import Program
from tests.conformance import assert_matches
from tests.kernels.backends.conftest import guarded_memory  # noqa: F401
from tests.kernels.backends.jit.checks import assert_sound, draw, pick
from tests.kernels.backends.jit.test_kernels import SEEDS, convolution, matmul, until_valid

from .documents import node, one_by_one, program


def random_chain(random, start, operands, length):
    values, nodes = [start], []
    for index in range(length):
        op = pick(
            random, ["add", "sub", "mul", "realdiv", "maximum", "tanh", "sin", "gelu", "relu", "muls", "select_v2"]
        )
        x, other, name = values[-1], pick(random, values + operands), f"v{index}"
        if op == "select_v2":
            nodes += [node("less", f"c{index}", x=x, y=other), node(op, name, condition=f"c{index}", x1=other, x2=x)]
        elif op in ("tanh", "sin", "gelu", "relu", "muls"):
            nodes.append(node(op, name, {"var_attr": 0.3} if op == "muls" else {}, x=x))
        else:
            nodes.append(node(op, name, x=x, y=other))
        values.append(name)
    return nodes, [values[-1], pick(random, values)]


def assert_same_bits(results, expected):
    for name, result in results.items():
        assert_matches(result, expected[name], signed_zeros=True)
        assert result.flags.c_contiguous


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_a_chain_is_one_kernel_with_the_bits_of_its_nodes(seed):
    random, dtype = np.random.default_rng(seed), ["float32", "float16", "bfloat16", "float64"][seed % 4]
    shapes = {"x": (5, 37, 131), "y": (5, 37, 131), "row": (131,), "column": (37, 1), "number": ()}
    nodes, outputs = random_chain(random, "x", list(shapes), 8)
    document = program(nodes, outputs, dtype=dtype, **shapes)
    inputs = {name: draw(random, shape, dtype, specials=name == "x") for name, shape in shapes.items()}
    assert [step["nodes"] for step in Program(document).describe()["plan"]] == [list(range(len(nodes)))]
    assert_same_bits(tensorpost_kernels.compile(document)(inputs), one_by_one(document, inputs, "jit"))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("make", [convolution, matmul])
def test_a_chain_behind_a_product_has_the_bits_of_its_nodes(make, seed):
    random = np.random.default_rng([seed, 1])
    op, tensors, attrs = until_valid(random, make)
    (first, x), (second, weights) = tensors.items()
    head = node(op, "head", attrs, **{first: "x", second: "w"})
    constants, inputs = ({"w": weights}, {"x": x}) if seed % 3 else ({}, {"x": x, "w": weights})

    def run(nodes, outputs, inputs):
        shapes = {name: array.shape for name, array in inputs.items()}
        return tensorpost_kernels.compile(program(nodes, outputs, constants, x.dtype.name, **shapes))(inputs, "jit")

    alone = run([head], ["head"], inputs)["head"]
    assert_sound(op, tensors, attrs, {next(iter(head["outputs"])): alone})
    shapes = {"same": alone.shape, "last": alone.shape[-1:], "second": (*alone.shape[1:2], *[1] * (alone.ndim - 2))}
    operands = {name: draw(random, shape, x.dtype.name) for name, shape in shapes.items()}
    nodes, outputs = random_chain(random, "head", list(operands), 3)
    expected = one_by_one(program(nodes, outputs), operands | {"head": alone}, "jit")
    assert_same_bits(run([head, *nodes], outputs, inputs | operands), expected)


@pytest.mark.parametrize("side", [3, 50])
def test_a_residual_network_keeps_its_channels_last_between_nodes(side):
    random = np.random.default_rng(0)
    shapes = {"w1": (40, 3, 3, 3), "w2": (40, 40, 3, 3), "w3": (40, 1, 3, 3), "scale": (40,), "bias": (40,)}
    constants = {name: draw(random, shape) / 4 for name, shape in shapes.items()} | {"one": np.ones(40, np.float32)}
    padded = {"paddings": [1, 1]}
    nodes = [
        node("conv2d", "a", padded, input="x", filter="w1"),
        node("batch_norm", "b", x="a", scale="scale", bias="bias", mean="bias", variance="one"),
        node("conv2d", "c", padded, input="b", filter="w2"),
        node("add", "d", x="c", y="b"),
        node("relu", "e", x="d"),
        node("depthwise_conv2d", "f", padded | {"groups": 40}, input="e", filter="w3"),
        node("pool2d", "g", padded | {"pooling_type": "max", "ksize": [3, 3], "strides": [2, 2]}, x="f"),
        node("reduce_mean", "h", {"dim": [2]}, x="g"),
        node("flatten", "i", x="g"),
        node("softmax", "j", {"axis": 1}, x="b"),
    ]
    document, inputs = (
        program(nodes, ["e", "h", "i", "j"], constants, x=["n", 3, side, side]),
        {"x": draw(random, (5, 3, side, side))},
    )
    assert [step["ops"] for step in Program(document).describe()["plan"]][:2] == [
        ["conv2d", "batch_norm"],
        ["conv2d", "add", "relu"],
    ]
    expected = one_by_one(document, inputs, "numpy")
    for name, result in tensorpost_kernels.compile(document)(inputs).items():
        assert_matches(result, expected[name], 1e-4, 1e-4)


def test_a_constant_filter_with_more_channels_than_a_block_has_terms():
    random, attrs = np.random.default_rng(0), {"paddings": [1, 1]}
    x, w = draw(random, (2, 700, 5, 4)), draw(random, (70, 700, 3, 3))
    document = program([node("conv2d", "y", attrs, input="x", filter="w")], ["y"], {"w": w}, x=x.shape)
    result = tensorpost_kernels.compile(document)({"x": x}, "jit")["y"]
    assert_sound("conv2d", {"input": x, "filter": w}, attrs, {"output": result})


def test_an_infinite_constant_weight_still_meets_the_padding():
    weights = np.ones((1, 32, 3, 3), np.float32)
    weights[0, 0, 0, 0] = np.inf
    document = program(
        [node("conv2d", "y", {"paddings": [1, 1]}, input="x", filter="w")], ["y"], {"w": weights}, x=[1, 32, 2, 2]
    )
    result = tensorpost_kernels.compile(document)({"x": np.ones((1, 32, 2, 2), np.float32)}, "jit")["y"]
    np.testing.assert_array_equal(result.ravel(), [np.nan, np.nan, np.nan, np.inf])


def test_a_group_has_at_most_32_nodes():
    nodes = [node("neg", f"v{index + 1}", x=f"v{index}") for index in range(70)]
    assert [len(step["nodes"]) for step in Program(program(nodes, ["v70"], v0=["n"])).describe()["plan"]] == [32, 32, 6]


def test_past_the_limit_of_fused_kernels_chains_run_unfused_with_the_same_bits(monkeypatch):
    nodes = [node("cos", "a", x="x"), node("log", "b", x="a"), node("exp", "c", x="b")]
    document, inputs = program(nodes, ["c"], x=[99]), {"x": np.linspace(-1, 1, 99, dtype=np.float32)}
    fused = tensorpost_kernels.compile(document)(inputs)
    monkeypatch.setattr(groups, "_compiled_groups", set())
    monkeypatch.setattr(groups, "MAX_FUSED_KERNELS", 0)
    assert [step["backend"] for step in Program(document).describe()["plan"]] == ["jit"] * 3
    assert_same_bits(tensorpost_kernels.compile(document)(inputs), fused)
