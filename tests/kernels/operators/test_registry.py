"""What holds for every operator, tried on its own test vectors."""

from functools import cache

import numpy as np
import pytest

from tensorpost_kernels import Formatted, InvalidRequest, cases, run, verify
from tensorpost_kernels.backends.interface import BACKENDS
from tensorpost_kernels.core.binding import each, signatures
from tensorpost_kernels.core.registry import OPERATORS, find_operator
from tensorpost_kernels.dispatch import calls, metadata
from tensorpost_tensors.codecs import json_codec
from tensorpost_tensors.values import spec_of

every_operator = pytest.mark.parametrize("op", sorted(OPERATORS))


@cache
def valid_cases(op):
    return cases(op, errors=False)


def mapped(change, tensors):
    return {
        name: [change(item) for item in value] if isinstance(value, list) else change(value)
        for name, value in tensors.items()
    }


def bits(tensor):
    return spec_of(tensor), (tensor.data if isinstance(tensor, Formatted) else tensor).tobytes()


def strided(array):
    """The same values, reversed in memory along every axis and with gaps between them."""
    backing = np.zeros([2 * dim for dim in array.shape[::-1]], array.dtype).T
    view = backing[(*[slice(None, None, -2)] * array.ndim, ...)]
    view[...] = array
    return view


@every_operator
def test_result_matches_the_shape_rule_and_inputs_stay_unchanged(op):
    for case in valid_cases(op):
        before = mapped(bits, case["inputs"])
        outputs = run(op, case["inputs"], case["attrs"], "numpy")
        inferred = calls.infer(op, mapped(spec_of, case["inputs"]), case["attrs"])["outputs"]
        assert mapped(lambda tensor: spec_of(tensor).document(), outputs) == inferred, case["name"]
        for value in outputs.values():
            for tensor in each(value):
                (tensor.data if isinstance(tensor, Formatted) else tensor)[...] = 1
        assert mapped(bits, case["inputs"]) == before, case["name"]


@every_operator
def test_strided_inputs_pass_like_contiguous_ones(op):
    for case in valid_cases(op):
        outputs = run(op, mapped(strided, case["inputs"]), case["attrs"], "numpy")
        verdict = verify(op, case["inputs"], outputs, case["attrs"])
        assert verdict["passed"], f"{case['name']}\n{verdict['explanation']}"


@every_operator
def test_each_output_alone_is_the_same(op):
    for case in valid_cases(op)[:6]:
        for name, wanted in case["outputs"].items():
            alone = run(op, case["inputs"], case["attrs"], "numpy", [name])
            assert mapped(bits, alone) == mapped(bits, {name: wanted})


@every_operator
def test_named_dimensions_infer_what_the_sizes_give(op):
    for case in valid_cases(op):
        extents = {dim for value in case["inputs"].values() for tensor in each(value) for dim in tensor.shape}
        for named in [*({extent} for extent in extents - {0}), extents - {0}]:

            def describe(tensor, named=named):
                return spec_of(tensor).document() | {"shape": [str(d) if d in named else d for d in tensor.shape]}

            try:
                inferred = calls.infer(op, mapped(describe, case["inputs"]), case["attrs"])["outputs"]
            except InvalidRequest as refusal:
                assert (
                    op.startswith(("squeeze", "gather_nd", "scatter_nd")) and "rank would depend" in refusal.detail
                ), case["name"]
                continue
            for name, value in case["outputs"].items():
                for tensor, described in zip(each(value), each(inferred[name]), strict=True):
                    pairs = zip(described["shape"], tensor.shape, strict=True)
                    assert all(dim is None or int(dim) == size for dim, size in pairs), (case["name"], described)


@every_operator
def test_error_cases_are_refused_with_a_field(op):
    for case in cases(op, count=20):
        if case.get("error"):
            with pytest.raises(InvalidRequest) as refusal:
                run(op, case["inputs"], case["attrs"])
            assert refusal.value.field.startswith(("inputs.", "attrs."))


@every_operator
def test_metadata_is_complete(op):
    described = json_codec.decode(b"".join(json_codec.encode(metadata.describe_operator(OPERATORS[op]))))
    assert described["signatures"] and described["summary"].endswith(".")
    assert all(port["dtypes"] and port["formats"] for port in described["inputs"] + described["outputs"])
    assert "numpy" in [kernel["backend"] for kernel in described["kernels"]]
    assert all(find_operator(alias.upper()) is OPERATORS[op] for alias in described["aliases"])
    assert OPERATORS[op].accuracy_rule is not None


def tuned_kernels():
    for name, backend in BACKENDS.items():
        marks = [] if name == "jit" else [pytest.mark.peers]
        if name != "cuda" or backend.status().reason is None:
            yield from (pytest.param(name, operator.name, marks=marks) for operator in backend.kernels)


@pytest.mark.parametrize(("backend", "op"), list(tuned_kernels()))
def test_every_tuned_kernel_passes_the_default_verdict(backend, op):
    judged = 0
    takes_floats = any("float32" in signature["inputs"].values() for signature in signatures(OPERATORS[op]))
    singles = cases(op, dtype="float32", count=14, errors=False) if takes_floats else []
    for case in [*valid_cases(op)[:8], *singles]:
        try:
            outputs = run(op, case["inputs"], case["attrs"], backend)
        except InvalidRequest as refusal:
            assert refusal.code == "unsupported_backend"
            continue
        verdict = verify(op, case["inputs"], outputs, case["attrs"])
        assert verdict["passed"], f"{case['name']} {case['attrs']}\n{verdict['explanation']}"
        judged += 1
    assert judged, f"{backend} declined every case"


@pytest.mark.parametrize("op", sorted(name for name in OPERATORS if name.endswith("_grad")))
def test_gradient_matches_finite_differences(op):
    forward, rng = OPERATORS[op.removesuffix("_grad")], np.random.default_rng(0)
    result = "loss" if "loss" in forward.outputs else next(iter(forward.outputs))
    attrs = {"out_dtype": "float64"} if "out_dtype" in forward.attributes else {}
    for case in cases(forward.name, dtype="float64", attrs=attrs, special=False, errors=False, count=16):
        # Fresh values have no ties, and so no kinks.
        inputs = mapped(lambda x: rng.standard_normal(x.shape) if x.dtype == float else x, case["inputs"])
        outputs = run(forward.name, inputs, case["attrs"], "numpy")
        incoming = np.asarray(rng.standard_normal(outputs[result].shape))
        known = inputs | outputs | {f"{result}_grad": incoming}
        gradients = run(
            op, {name: known[name] for name in OPERATORS[op].inputs if name in known}, case["attrs"], "numpy"
        )
        for name, gradient in gradients.items():
            varied = name.removesuffix("_grad")
            step = 1e-7 * rng.standard_normal(gradient.shape)
            ahead, behind = (
                run(forward.name, inputs | {varied: inputs[varied] + side * step}, case["attrs"], "numpy")[result]
                for side in (1, -1)
            )
            slope = ((ahead - behind) * incoming).sum() / 2
            assert slope == pytest.approx((gradient * step).sum(), rel=1e-5, abs=1e-12), case["name"]
