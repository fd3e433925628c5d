"""A bare number that a 16-bit float cannot hold stays in the working type."""

import numpy as np
import pytest

from tensorpost_kernels import InvalidRequest, run, verify
from tensorpost_tensors.dtypes import convert


@pytest.mark.parametrize("backend", ["numpy", "jit"])
@pytest.mark.parametrize(
    ("op", "x", "y", "wanted"),
    [
        ("realdiv", np.float16([3388]), 524288.0, [3388 / 524288]),
        ("realdiv", 100_000, np.float16([4]), [25_000]),
        ("mul", np.float16([0, 1]), -1e9, [-0.0, -np.inf]),
        ("mul", np.float16([60_000, 1]), [1e-8, 3], [6e-4, 3]),
        ("add", np.float16([-60_000]), 70_000, [10_000]),
        ("mul", convert(np.array([1e30]), "bfloat16"), 2.0**-140, [1e30 * 2.0**-140]),
        ("add", np.float16([2048]), 1.0001, [2048]),  # one that fits is rounded first, here to a tie
    ],
)
def test_arithmetic(backend, op, x, y, wanted):
    dtype = next(operand.dtype for operand in (x, y) if isinstance(operand, np.ndarray))
    out = run(op, {"x": x, "y": y}, backend=backend)["out"]
    assert out.tobytes() == convert(np.array(wanted, np.float64), dtype.name).tobytes()
    assert verify(op, {"x": x, "y": y}, {"out": out})["passed"]


@pytest.mark.parametrize("backend", ["numpy", "jit"])
def test_an_input_that_may_be_float32_takes_that(backend):
    step = {"param": np.float16([0]), "grad": np.float16([60_000]), "learning_rate": 1e-8}
    assert run("sgd", step, backend=backend)["param_out"] == np.float16(-6e-4)


def test_a_typed_operand_must_still_share_the_dtype():
    with pytest.raises(InvalidRequest, match="must share a dtype"):
        run("mul", {"x": np.float16([1]), "y": np.float32(1e9)})


@pytest.mark.peers
def test_a_pytorch_tensor_serves_as_an_attribute():
    torch = pytest.importorskip("torch")
    assert run("muls", {"x": [1.0, 2]}, {"var_attr": torch.tensor(2.0)})["out"].tolist() == [2, 4]
    assert run("reshape", {"x": [1.0, 2]}, {"shape": [torch.tensor(2), 1]})["out"].shape == (2, 1)
    assert run("cast", {"x": [1.0]}, {"out_dtype": torch.int8})["out"].dtype == np.int8
