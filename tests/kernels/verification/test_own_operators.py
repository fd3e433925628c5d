"""An operator with no accuracy rule is judged by disturbing the steps of its NumPy function."""

import numpy as np
import pytest

from tensorpost_kernels import Float, verify
from tensorpost_kernels.core.declaration import Operator
from tensorpost_tensors.dtypes import convert

from .test_programs import halved, normal, softmax


def own(reference, shape):
    """An operator of two inputs that is in no registry."""

    def function(x: Float, y: Float) -> Float:
        return reference(x, y)

    declared = Operator(function)
    declared.shape(lambda: shape)
    return declared


def in_place(x, y):
    out = np.zeros_like(x, shape=(len(x), y.shape[1]))
    for start in range(0, len(y), 128):
        out += np.asarray(x[:, start : start + 128]) @ y[start : start + 128]
    return out


X, Y = normal(24, 256), normal(256, 24)
PRODUCTS = {
    "@": lambda x, y: x @ y,
    "dot": lambda x, y: x.dot(y),
    "einsum": lambda x, y: np.einsum("ik,kj->ij", x, y),
    "tensordot": lambda x, y: np.tensordot(x, y, 1),
    "sum": lambda x, y: (x[:, :, None] * y).sum(1),
    "in place": in_place,
}


@pytest.mark.parametrize("form", PRODUCTS)
def test_a_product_passes_in_another_order_and_fails_without_a_term(form):
    product, inputs = own(PRODUCTS[form], (24, 24)), {"x": X, "y": Y}
    assert verify(product, inputs, {"out": np.cumsum(X[:, None] * Y.T, -1)[..., -1]}, runs=16)
    assert not verify(product, inputs, {"out": X[:, 1:] @ Y[1:]}, runs=16, hints=False)


def test_precision_counts():
    x, y = ((array.view(np.uint32) & 0xFFFFE000).view(np.float32) for array in (X, Y))
    verdict = verify(own(np.matmul, (24, 24)), {"x": X, "y": Y}, {"out": x @ y})
    assert not verdict and {"multiply": "tf32"} in verdict["would_pass_with"]
    assert "declares no accuracy rule" in verdict["warnings"][0]


def test_steps_may_be_rounded_to_the_dtype():
    def attend(x, y):
        return softmax(np.where(np.tri(len(x), dtype=bool), x @ x.T / 16, -np.inf)) @ y

    inputs = {"x": normal(40, 16, dtype="bfloat16"), "y": normal(40, 8, dtype="bfloat16")}
    x, y = (array.astype(np.float32) for array in inputs.values())
    sound, faulty = (halved(softmax(np.where(np.tri(40, k=k), x @ x.T / 16, -np.inf))) @ y for k in (0, 1))
    verdicts = [verify(own(attend, (40, 8)), inputs, {"out": convert(out, "bfloat16")}) for out in (sound, faulty)]
    assert [verdict.passed for verdict in verdicts] == [True, False]


def test_a_fused_multiply_add_passes_where_terms_cancel():
    x, y = normal(4096), normal(4096, seed=1)
    out = (x.astype(float) * np.float32(0.6) - y * np.float32(0.8)).astype(np.float32)
    assert verify(own(lambda x, y: x * np.float32(0.6) - y * np.float32(0.8), (4096,)), {"x": x, "y": y}, {"out": out})


def test_a_comparison_may_go_either_way_only_near_its_threshold():
    gate = own(lambda x, y: np.where(x * 0.1 > y, 1.0, 0.0), (512,))
    x = normal(512)
    y = np.where(np.arange(512) < 256, x * np.float32(0.1), 5).astype(np.float32)
    assert verify(gate, {"x": x, "y": y}, {"out": np.zeros(512, np.float32)})
    assert verify(gate, {"x": x, "y": y}, {"out": np.ones(512, np.float32)})["outputs"]["out"]["mismatches"] == 256
