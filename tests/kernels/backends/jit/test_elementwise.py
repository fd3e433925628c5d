import numpy as np
import pytest

import tensorpost_kernels
from tensorpost_kernels.codegen.formulas import FORMULAS
from tensorpost_kernels.core.binding import signatures
from tensorpost_kernels.core.registry import BUILT_IN
from tensorpost_tensors.dtypes import ALL, FLOATS, INTEGERS, NUMPY
from tests import conformance

from .checks import SPECIALS, check, draw, pick, restride

ATTRS = {
    "muls": {"var_attr": -3},
    "quant": {"input_scale": 40.5, "input_offset": 3},
}
FULL_SHAPED = {"x", "param", "grad", "out", "out_grad"}
SHAPES = [(70_001,), (131, 257), (3, 5, 7, 331), (20_011, 3), (2, 1, 40_000), (9, 2, 5, 3, 2)]
TRANSCENDENTAL = ["sin", "cos", "tanh", "exp", "log", "sigmoid", "silu", "gelu", "erf", "expm1", "log1p"]
# Each formula of these is one instruction or one call of the C library, so one draw of shapes is enough.
ONE_CALL = """
    floor ceil trunc round tan asin acos atan sinh cosh asinh acosh atanh bitwise_and bitwise_or bitwise_xor bitwise_not
    less_equal greater_equal not_equal is_nan
""".split()  # noqa: SIM905


def broadcastable(random, shape):
    return tuple(dim if random.random() < 0.6 else 1 for dim in shape)[random.integers(len(shape)) :]


@pytest.mark.parametrize(
    ("op", "seed"), [(each.name, seed) for each in FORMULAS for seed in range(1 if each.name in ONE_CALL else 4)]
)
def test_matches_the_reference_on_odd_broadcast_and_strided_inputs(op, seed):
    operator, random = BUILT_IN[op], np.random.default_rng([seed, *op.encode()])
    taken = [each for each in signatures(operator) if operator.name != "pow" or each["inputs"]["x"] in FLOATS]
    signature, shape = pick(random, taken), pick(random, SHAPES)
    inputs = {}
    for name, dtype in signature["inputs"].items():
        own = shape if name in FULL_SHAPED else () if name == "learning_rate" else broadcastable(random, shape)
        if operator.name == "batch_norm":
            shape = shape if len(shape) > 1 else (7, 10_001)
            own = shape if name == "x" else shape[1:2]
        if "block_size" in operator.attributes:  # one scale in all, or one for each index along axis 1
            own = shape if name == "x" else shape[1:2] if seed % 2 else ()
        if operator.inputs[name].kind == "list":
            inputs[name] = [restride(random, draw(random, own, dtype)) for _ in range(5)]
        elif name not in ("grad_rows", "master_param"):
            specials = operator.name not in ("batch_norm", "sgd")
            inputs[name] = restride(random, draw(random, own, dtype, specials=specials))
    check(operator.name, inputs, signature["attrs"] | ATTRS.get(operator.name, {}))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("op", [*TRANSCENDENTAL, "sqrt", "relu", "neg"])
def test_every_16_bit_value(op, dtype):
    check(op, {"x": np.arange(2**16, dtype=np.uint16).view(NUMPY[dtype])})


@pytest.mark.parametrize(("op", "attrs"), [*((op, {}) for op in TRANSCENDENTAL), ("gelu", {"approximate": True})])
def test_float32_functions_over_the_whole_range(op, attrs):
    everywhere = np.arange(0, 2**32, 16_411, dtype=np.uint32).view(np.float32)
    near_zeros = (np.arange(1, 170_000) * (np.pi / 2)).astype(np.float32)
    check(op, {"x": np.concatenate([everywhere, near_zeros, np.linspace(-110, 110, 100_001, dtype=np.float32)])}, attrs)


def test_gelu_keeps_its_relative_accuracy_in_the_negative_tail():
    x = np.linspace(-13, 1, 100_001, dtype=np.float32)
    ours, truth = (tensorpost_kernels.run("gelu", {"x": x}, backend=name)["out"] for name in ("jit", "numpy"))
    np.testing.assert_allclose(ours, truth, rtol=6 * 2.0**-23)


def test_powers_over_the_whole_range():
    x = np.concatenate([np.arange(0, 2**32, 2_000_003, dtype=np.uint32).view(np.float32), np.float32(SPECIALS)])
    y = np.float32([*SPECIALS, 1, -1, 2, 3, -3, 1 / 3, 0.01, -7.7, 2**24 - 1])
    check("pow", {"x": np.concatenate([x, -x, np.float32([1, -1])]), "y": y[:, None]})
    near_one = np.linspace(0.7, 1.5, 20_001, dtype=np.float32)
    check("pow", {"x": near_one, "y": np.float32([[-250], [99], [255.5], [40_000]])})


@pytest.mark.parametrize("dtype", INTEGERS[::3])
def test_division_and_shifts_at_their_edges(dtype):
    limits = np.iinfo(dtype)
    edges = np.array([limits.min, limits.max, 0, 1, 7, limits.bits - 1, limits.bits], dtype)
    inputs = {"x": np.concatenate([edges, -edges])[:, None], "y": np.concatenate([edges, -edges])}
    for op, attrs in [("div", {}), ("mod", {}), ("mod", {"truncate": True}), ("shift_left", {}), ("shift_right", {})]:
        check(op, inputs, attrs)


def test_functions_are_exact_where_people_look():
    zeros = np.array([0.0, -0.0], np.float32)
    for op, expected in {
        "sin": zeros,
        "tanh": zeros,
        "erf": zeros,
        "expm1": zeros,
        "log1p": zeros,
        "gelu": zeros,
        "cos": zeros + 1,
        "exp": zeros + 1,
        "sigmoid": zeros + 0.5,
    }.items():
        assert tensorpost_kernels.run(op, {"x": zeros}, backend="jit")["out"].tobytes() == expected.tobytes(), op
    assert tensorpost_kernels.run("tanh", {"x": [20.0, -np.inf]}, backend="jit")["out"].tolist() == [1, -1]
    assert tensorpost_kernels.run("log", {"x": 1.0}, backend="jit")["out"] == 0


@pytest.mark.parametrize("source", ["float64", "float32", "int64", "uint64", "uint32"])
def test_casts_to_16_bits_round_once_on_both_sides_of_every_tie(source):
    for target in ("float16", "bfloat16"):
        with np.errstate(invalid="ignore"):
            values = np.arange(2**15, dtype=np.uint16).view(NUMPY[target]).astype(np.float64)
            ties = (values[:-1] + values[1:]) / 2
        if source.startswith("float"):
            ties = ties[np.isfinite(ties)].astype(source)
            x = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
        else:
            ties = ties[(ties > 1) & (ties < np.iinfo(source).max)].astype(source)
            x = np.concatenate([ties - 1, ties, ties + 1])
        check("cast", {"x": x}, {"out_dtype": target})


def test_select_copies_signalling_nans_bit_for_bit():
    bits = np.arange(2**16, dtype=np.uint16)
    inputs = {"condition": True, "x1": bits.view(np.float16), "x2": 0}
    assert tensorpost_kernels.run("select_v2", inputs, backend="jit")["y"].tobytes() == bits.tobytes()


@pytest.mark.parametrize("shape", [(3_200_003,), (1001, 3200), (1001, 3203)])
def test_results_large_enough_to_be_streamed(shape):
    random = np.random.default_rng(0)
    x, y = draw(random, shape), draw(random, shape[-1:])
    np.testing.assert_array_equal(tensorpost_kernels.run("add", {"x": x, "y": y})["out"], x + y)


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize("dtype", ALL[:4])
def test_dynamic_quant_with_flat_and_special_rows(dtype, asymmetric):
    random = np.random.default_rng(1)
    for length in (1, 15, 4099):
        x = draw(random, (37, length), dtype, specials=True)
        x[0], x[1], x[2], x[3, -1] = 0, 3, -0.0, np.inf
        check("dynamic_quant", {"x": restride(random, x)}, {"asymmetric": asymmetric})


def test_takes_every_ascend_case():
    for case in conformance.load("ascend"):
        if not case.get("error"):
            conformance.assert_passes(case, tensorpost_kernels.run(case["op"], case["inputs"], case["attrs"], "jit"))
