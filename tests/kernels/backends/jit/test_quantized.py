"""The compiled casts, quantisers and decoder kernels, against their references."""

import numpy as np
import pytest

from tensorpost_kernels import InvalidRequest, compile, run, verify
from tensorpost_kernels.operators.scales import FLOAT_CODES
from tensorpost_kernels.programs import Program
from tensorpost_tensors.dtypes import NUMPY, TABLE, convert
from tests.kernels.programs.documents import node, program

rng = np.random.default_rng(0)


def assert_same_bits(op, inputs, attrs):
    got, wanted = (run(op, inputs, attrs, backend)["out"] for backend in ("jit", "numpy"))
    assert got.dtype == wanted.dtype
    got, wanted = convert(got, "float64"), convert(wanted, "float64")
    assert np.array_equal(got, wanted, equal_nan=True)
    assert np.array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]))


@pytest.mark.parametrize("dtype", FLOAT_CODES)
def test_casts_of_every_16_bit_float_and_of_every_code(dtype):
    patterns = np.arange(2**16, dtype=np.uint16)
    with np.errstate(invalid="ignore"):
        above_ties = patterns.view(NUMPY["bfloat16"]).astype(np.float64) * (1 + 2**-40)
    for x in (patterns.view(np.float16), patterns.view(NUMPY["bfloat16"]), above_ties):
        assert_same_bits("cast", {"x": x}, {"out_dtype": dtype})
    codes = np.arange(2 ** TABLE[dtype].bits, dtype=np.uint8).view(NUMPY[dtype])
    assert_same_bits("cast", {"x": codes}, {"out_dtype": "float32"})


@pytest.mark.parametrize(("dtype", "axis"), [("uint8", 0), ("int8", 1), ("int16", -1)])
def test_linear_quantisers_along_each_axis(dtype, axis):
    x = np.rint(rng.standard_normal((5, 5, 5), np.float32) * 200) / 4
    x[0, 0, :4] = np.nan, np.inf, -np.inf, 1e30
    parameters = {"scale": np.float32([0.5, 1, 0.3, 0.01, 2]), "zero_point": np.array([0, 1, 7, 100, 3], dtype)}
    assert_same_bits("quantize_linear", {"x": x} | parameters, {"axis": axis})
    assert_same_bits("dequantize_linear", {"x": convert(x, dtype)} | parameters, {"axis": axis})


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("cast", {}, {"out_dtype": "e4m3", "saturate": False}),
        ("cast", {}, {"out_dtype": "e8m0"}),
        ("cast", {}, {"out_dtype": "int4"}),
        ("quantize_linear", {"scale": 2}, {"out_dtype": "e4m3"}),
        ("quantize_linear", {"scale": [[1, 2]]}, {"block_size": 2}),
    ],
)
def test_what_has_no_formula_is_declined(op, inputs, attrs):
    with pytest.raises(InvalidRequest, match="the jit back end cannot run"):
        run(op, {"x": np.ones((1, 4), np.float32)} | inputs, attrs, "jit")


def test_quantisers_fuse_with_the_nodes_between_them():
    nodes = [
        node("dequantize_linear", "real", x="x", scale="scales"),
        node("relu", "positive", x="real"),
        node("quantize_linear", "y", x="positive", scale="half", zero_point="three"),
    ]
    document = program(nodes, ["y"], {"scales": [0.25, 4], "half": 0.5, "three": 3}, "int8", x=[1, 2, 30_000])
    x = np.resize(np.int8([-5, 5, 127]), (1, 2, 30_000))
    assert compile(document)({"x": x})["y"][0, :, :3].tolist() == [[3, 5, 67], [3, 43, 255]]
    assert [step["nodes"] for step in Program(document).describe()["plan"]] == [[0, 1, 2]]


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_embedding_reads_a_transposed_view(interleaved):
    tables = {name: rng.standard_normal((9, 19), np.float32) for name in ("cos", "sin")}
    x, positions = rng.standard_normal((2, 5, 3, 41), np.float32), rng.integers(0, 9, (2, 5))
    attrs = {"interleaved": interleaved, "rotary_dim": 38}
    nodes = [
        node("transpose", "heads", {"axis": [0, 2, 1, 3]}, x="x"),
        node("rotary_embedding", "y", attrs, x="heads", cos="cos", sin="sin", positions="positions"),
    ]
    document = program(nodes, ["y"], tables | {"positions": positions}, x=list(x.shape))
    out = compile(document)({"x": x}, "jit")["y"]
    inputs = {"x": x.swapaxes(1, 2), "positions": positions} | tables
    assert verify("rotary_embedding", inputs, {"out": out}, attrs)["passed"]
