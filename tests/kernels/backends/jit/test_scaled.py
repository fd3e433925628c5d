"""Products with 4-bit and 8-bit weights on `jit`."""

import numpy as np
import pytest

import tensorpost_kernels
from tensorpost import ProgramBuilder
from tensorpost_kernels.programs import Profile, Program
from tensorpost_kernels.runtime.jobs import finish
from tensorpost_tensors.dtypes import LIMITS, NUMPY

from .checks import check, draw, pick, restride

CODES = ["int4", "uint4", "int8", "uint8"]


def codes(random, shape, dtype):
    return random.integers(*LIMITS[dtype], shape, endpoint=True).astype(NUMPY[dtype])


@pytest.mark.parametrize("seed", range(24))
def test_products(seed):
    random, dtype, is_transposed = np.random.default_rng(seed), CODES[seed % 4], seed % 3 == 0
    rows, terms = pick(random, [(1,), (3,), (2, 7), (130,)]), pick(random, [1, 8, 45, 96, 1301, 1304])
    columns, block, floats = (
        pick(random, [1, 9, 16, 77]),
        pick(random, [0, 8, 32]),
        pick(random, ["float32", "float16"]),
    )
    stored = slice(None, None, -1 if is_transposed else 1)
    scales = (-(-terms // block), columns)[stored] if block else pick(random, [(), (1, columns)[stored]])
    inputs = {
        "x": draw(random, (*rows, terms), floats),
        "y": codes(random, (terms, columns)[stored], dtype),
        "y_scale": np.asarray(draw(random, scales, floats) * NUMPY[floats].type(0.01)),
    }
    if seed >= 8:
        inputs["y_zero_point"] = np.asarray(codes(random, scales, dtype) if seed < 20 else draw(random, scales))
        inputs["bias"] = draw(random, (columns,))
    if seed % 5 == 0:
        inputs["global_scale"] = np.float32([0.3])
    if seed % 7 == 6:
        del inputs["y_scale"]
    attrs = {"y_block": [block, 1][stored] if block else [], "transpose_y": is_transposed}
    check("scaled_matmul", {name: restride(random, array) for name, array in inputs.items()}, attrs)


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("rows", [1, 5])
def test_each_weight_is_exactly_the_dequantised_one(dtype, rows):
    random = np.random.default_rng(0)
    y, zeros, scales = codes(random, (64, 300), dtype), codes(random, (4, 300), dtype), draw(random, (4, 300))
    inputs, attrs = {"x": y, "scale": scales, "zero_point": zeros}, {"axis": 0, "block_size": 16}
    wanted = tensorpost_kernels.run("dequantize_linear", inputs, attrs, "numpy")["out"]
    for first in range(0, 64, rows):
        inputs = {"x": np.eye(64, dtype=np.float32)[first : first + rows], "y": y}
        inputs |= {"y_scale": scales, "y_zero_point": zeros}
        got = tensorpost_kernels.run("scaled_matmul", inputs, {"y_block": [16, 1]}, "jit")["out"]
        np.testing.assert_array_equal(got, wanted[first : first + rows], strict=True)


def layer(random, terms, columns):
    p = ProgramBuilder()
    x, y = p.placeholder("x", "float32", ["rows", terms]), codes(random, (terms, columns), "int4")
    product = p.ops.scaled_matmul(x, y, y_scale=draw(random, (-(-terms // 32), columns)), y_block=[32, 1])
    return Program(p.build(y=p.ops.relu(product + draw(random, (columns,)))))


@pytest.mark.parametrize("terms", [1304, 1301])
def test_a_row_has_the_same_bits_alone_and_among_others(terms):
    random = np.random.default_rng(0)
    program, x = layer(random, terms, 70), draw(random, (150, terms))
    together = program.run({"x": x})["y"]
    for rows in (1, 2, 3, 4, 17, 29):
        assert program.run({"x": x[:rows]})["y"].tobytes() == together[:rows].tobytes()


def test_a_program_keeps_its_weights_narrow_and_fuses_what_follows():
    random, profile = np.random.default_rng(0), Profile()
    program = layer(random, 1024, 1024)
    before = program.nbytes
    finish(program.prepare({"x": draw(random, (1, 1024))}, profile=profile))
    assert [step["ops"] for step in profile.document()["steps"]] == [["scaled_matmul", "add", "relu"]]
    assert program.nbytes - program.plan_bytes - before == 1024 * 1024 // 2 + 32 * 1024 * 4
    assert program.nbytes == program.ready_bytes


@pytest.mark.parametrize(
    ("inputs", "attrs"),
    [
        ({"y_scale": np.ones((16, 1), np.float32)}, {}),
        ({"y_scale": np.ones((4, 16), np.float32)}, {"y_block": [4, 1]}),
        ({"y_scale": np.ones((2, 2), np.float32)}, {"y_block": [8, 8]}),
        ({"y_scale": np.float32(1), "x_scale": np.float32(2)}, {}),
        ({"y_scale": np.float32(1), "bias": np.ones((16, 1), np.float32)}, {}),
    ],
)
def test_other_scalings_are_declined(inputs, attrs):
    factors = {"x": np.ones((16, 16), np.float32), "y": np.ones((16, 16), np.int8)}
    with pytest.raises(tensorpost_kernels.InvalidRequest, match="it takes"):
        tensorpost_kernels.run("scaled_matmul", factors | inputs, attrs, "jit")
