import numpy as np
import pytest

from tensorpost_kernels import InvalidRequest, cases, check, run
from tensorpost_kernels.core.accuracy import smallest_normal
from tensorpost_kernels.core.binding import each
from tensorpost_kernels.core.registry import OPERATORS
from tensorpost_kernels.dispatch import metadata
from tensorpost_kernels.verification import prepare_cases
from tensorpost_kernels.verification.options import Options
from tensorpost_kernels.verification.recipes import Recipes
from tensorpost_tensors.codecs import msgpack_codec
from tensorpost_tensors.dtypes import FLOATS, NAMES
from tests import conformance

every_operator = pytest.mark.parametrize("op", sorted(OPERATORS))


def encoded(batch):
    return b"".join(msgpack_codec.encode(batch))


def floats(case, *sides):
    arrays = [array for side in sides for value in case[side].values() for array in each(value)]
    arrays = [array for array in arrays if isinstance(array, np.ndarray) and NAMES[array.dtype] in FLOATS]
    return [(np.abs(array.astype(np.float64)), smallest_normal(NAMES[array.dtype])) for array in arrays]


@every_operator
def test_every_dtype_has_cases(op):
    for dtype in {dtype for port in metadata.describe_operator(OPERATORS[op])["inputs"] for dtype in port["dtypes"]}:
        [case] = cases(op, dtype=dtype, count=1)
        assert "outputs" in case
        if op != "sgd":  # whose optional inputs come only with an attribute
            assert dtype in [NAMES[array.dtype] for value in case["inputs"].values() for array in each(value)]


@every_operator
def test_cases_vary_each_attribute_and_optional_input(op):
    options = Options.read(OPERATORS[op], {"count": 48, "errors": False})
    batch = [recipe._asdict() for recipe in Recipes(OPERATORS[op], options)]
    # Callers of the first release cannot read reshape's allowzero.
    ignored = {"in_dtype", "infer_flags", "allowzero", *OPERATORS[op].narrow_attributes} | (
        {"shape", "axes", "axis"} if op.startswith(("resh", "squ", "flat")) and "grad" in op else set()
    )
    for name, attribute in OPERATORS[op].attributes.items():
        seen = {repr(case["attrs"].get(name, attribute.default)) for case in batch}
        assert len(seen) > 1 or name in ignored | {"variances"}, name
    for name, port in OPERATORS[op].inputs.items():
        assert {name in case["inputs"] for case in batch} == {True, port.kind != "optional"}, name


@every_operator
def test_a_narrow_kernel_gets_just_what_it_fixed(op):
    for sample in cases(op, count=3, seed=1):
        shapes = {
            name: [x.shape for x in value] if isinstance(value, list) else value.shape
            for name, value in sample["inputs"].items()
        }
        first = dict(list(shapes.items())[:1])
        for fixed, attrs in [(shapes, sample["attrs"]), (first, {}), ({}, sample["attrs"])]:
            for case in cases(op, shapes=fixed, attrs=attrs, special=False, errors=False, count=2):
                assert attrs.items() <= case["attrs"].items()
                for name, shape in fixed.items():
                    assert {x.shape for x in each(case["inputs"][name])} == set(each(shape))
                for values, least in floats(case, "inputs"):
                    assert np.isfinite(values).all() and not ((values > 0) & (values < least)).any()


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("pool2d", {"attrs": {"ksize": [16, 16], "adaptive": False, "global_pooling": False}}),
        ("conv2d_grad", {"shapes": {"filter": [6, 5, 11, 11]}, "attrs": {"padding_algorithm": "VALID"}}),
        ("pad2d", {"attrs": {"paddings": [9, 9, 9, 9], "mode": "reflect"}}),
        ("split", {"attrs": {"sections": [100, 200, 3]}}),
        ("transpose", {"attrs": {"perm": [5, 4, 3, 2, 1, 0]}}),
        ("fc", {"shapes": {"w": [300, 70]}}),
        ("matmul", {"shapes": {"y": [300, 70]}}),
        ("layer_norm", {"shapes": {"scale": [768]}}),
    ],
)
def test_shapes_follow_from_what_is_fixed(op, options):
    assert all("outputs" in case for case in cases(op, count=6, errors=False, **options))


def test_cases_repeat_for_a_seed_and_differ_between_seeds():
    assert encoded(cases("conv2d", seed=5, count=9)) == encoded(cases("conv2d", seed="5", count="12")[:9])
    assert encoded(cases("conv2d", seed=5, count=1)[0]["inputs"]) != encoded(
        cases("conv2d", seed=6, count=1)[0]["inputs"]
    )


def test_cases_aim_at_edges():
    batch = cases("add", dtype="float16")
    valid = [case for case in batch if "outputs" in case]
    shapes = [case["outputs"]["out"].shape for case in valid]
    values = np.concatenate([values.ravel() for case in valid for values, _ in floats(case, "inputs")])
    assert len(valid) < len(batch) and () in shapes and any(0 in shape for shape in shapes)
    assert {shape[-1] % 8 for shape in shapes if shape} >= {0, 1, 7}
    assert any(case["inputs"]["x"].shape != case["inputs"]["y"].shape for case in valid)
    assert np.isnan(values).any() and np.isinf(values).any() and ((values > 0) & (values < 2**-14)).any()


def test_without_special_values_the_outputs_are_finite_too():
    for op in ("log", "realdiv", "exp"):
        for case in cases(op, special="false", errors="0"):
            assert all(np.isfinite(values).all() for values, _ in floats(case, "outputs"))


def test_a_format_lays_out_the_inputs():
    for case in cases("batch_norm", format="NC1HWC0", dtype="float16", vary="", errors=False, count=6):
        assert case["inputs"]["x"].format == "NC1HWC0" and not case["attrs"]
        np.testing.assert_equal(run("batch_norm", case["inputs"], backend="numpy"), case["outputs"])


def test_offline_tolerances_admit_another_order_but_not_zeros():
    for case in cases("matmul", dtype="float32", shapes='{"x": [5, 300], "y": "300x7"}', vary="", special=False):
        if not case.get("error"):
            x, y, out = *case["inputs"].values(), case["outputs"]["out"]
            conformance.assert_matches(x[:, ::-1] @ y[::-1], out, case["rtol"], case["atol"])
            assert case["atol"] < np.abs(out).max() / 100


def test_cost_is_known_before_any_data_is_made():
    assert prepare_cases("neg", {"shape": "1000000x1000000", "count": "2", "dtype": "int8"}).cost.result_bytes == 4e12


@pytest.mark.parametrize(
    ("op", "options", "field"),
    [
        ("sin", {"count": "0"}, "count"),
        ("sin", {"count": "1001"}, "count"),
        ("sin", {"seed": "-1"}, "seed"),
        ("sin", {"dtype": "int8"}, "dtype"),
        ("sin", {"shape": "3,-1"}, "shape"),
        ("sin", {"shapes": "{x: [1]}"}, "shapes"),
        ("sin", {"shapes": {"y": [1]}}, "shapes.y"),
        ("sin", {"special": "maybe"}, "special"),
        ("sin", {"format": "any"}, "format"),
        ("sin", {"vary": "axis"}, "vary"),
        ("sin", {"sed": "1"}, "sed"),
        ("conv2d", {"shape": "3,3"}, "inputs.input"),
        ("conv2d", {"attrs": {"groups": 0}}, "attrs.groups"),
        ("conv2d", {"format": "ab"}, "inputs.input.format"),
        ("softmax", {"shape": "3", "attrs": {"axis": 2}}, "attrs.axis"),
    ],
)
def test_options_that_leave_no_case_are_refused(op, options, field):
    with pytest.raises(InvalidRequest) as refusal:
        prepare_cases(op, options)
    assert refusal.value.field == field


def test_check_passes_a_sound_kernel_and_keeps_unnamed_attributes_at_their_defaults():
    def softmax(scores):
        scores -= scores.max(-1, keepdims=True)
        return np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)

    check("softmax", softmax, dtype="float32", shape=[7, 33], special=False)


def test_check_fails_with_the_explanation():
    def add(y, x):
        out = x + y
        out[..., 32:] = 0
        return out

    with pytest.raises(AssertionError, match=r"(?s)add: \d+ of 24 cases failed.*only the last 5 columns"):
        check("add", add, shape=[4, 37], special=False)
    with pytest.raises(AssertionError, match="should refuse"):
        check("tanh", np.tanh, errors=True, special=False)
