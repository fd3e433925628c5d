import numpy as np
import pytest

from benchmarks.verdicts import is_misjudged, trials
from benchmarks.verdicts_kernels import ORDERS, PROBLEMS, truncated
from tensorpost_kernels import Formatted, InvalidRequest, cases, run, verify
from tensorpost_kernels.core.binding import each
from tensorpost_kernels.core.registry import OPERATORS
from tensorpost_kernels.runtime.jobs import Cancelled
from tensorpost_kernels.verification import prepare_verdict
from tensorpost_tensors.dtypes import FLOATS, NAMES, convert


def normal(*shape, dtype="float32", seed=0):
    return convert(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def judged(op, inputs, got, attrs=None, **options):
    return verify(op, inputs, {next(iter(OPERATORS[op].outputs)): got}, attrs, **options)


def stepped(array, steps=1):
    return (array.view(f"u{array.itemsize}") + steps).view(array.dtype)


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.op)
def test_sound_kernels_pass_and_planted_faults_fail_or_warn(problem):
    results = list(trials(problem, [1], ["numpy"], dtypes=["float32"]))
    assert not list(filter(is_misjudged, results))
    assert any(not trial.passed for trial in results)


@pytest.mark.parametrize("op", sorted(OPERATORS))
def test_zeros_a_nan_and_a_wrong_last_element_each_fail(op):
    tried = 0
    for case in cases(op, count=4, special=op == "is_nan", errors=False):
        for name, value in case["outputs"].items():
            *rest, right = each(value)
            right = run("reorder", {"x": right})["out"]
            if not right.any() or "constant" in case["name"]:
                continue
            last, nan = right.copy(), right.copy()
            last.flat[-1] = not last.flat[-1] if right.dtype == bool else 77 if last.flat[-1] < 20 else 0
            nan.flat[0] = np.nan if NAMES[right.dtype] in FLOATS else not nan.flat[0]
            for wrong in (np.zeros_like(right), last, nan):
                candidate = {name: [*rest, wrong] if isinstance(value, list) else wrong}
                assert not verify(op, case["inputs"], candidate, case["attrs"], hints=False, runs=16), case["name"]
                tried += 1
    assert tried


RNG = np.random.default_rng(0)
N = 50_000
AWKWARD_TERMS = {
    "sorted": np.sort(RNG.standard_normal((8, N))),
    "a slow wave": np.sin(np.linspace(0, 40, N) + RNG.random((8, 1))),
    "alternating signs": RNG.random((8, N)) * (-1) ** np.arange(N),
    "two constants": np.repeat(RNG.random((8, 2)), N // 2, 1),
    "nearly constant": RNG.uniform(1, 9, (8, 1)) + 1e-4 * RNG.standard_normal((8, N)),
    "one large, then tiny": np.hstack([np.ones((8, 1)), 5e-8 * RNG.random((8, N - 1))]),
    "heavy tails": np.exp(4 * RNG.standard_normal((8, N))),
}


@pytest.mark.parametrize("terms", AWKWARD_TERMS)
def test_usual_orders_pass_on_awkward_terms(terms):
    x = AWKWARD_TERMS[terms].astype(np.float32)
    for name, order in ORDERS.items():
        assert judged("reduce_sum", {"x": x}, order(x), {"dim": [1]})["passed"], name
        assert judged("matmul", {"x": x, "y": np.ones(N, np.float32)}, order(x))["passed"], name


def test_a_long_sum_of_both_signs_shows_one_dropped_term():
    x = normal(4, 100_000)
    x[:, 7] = 1
    assert judged("reduce_sum", {"x": x}, x.sum(1) - 1, {"dim": [1]})["outputs"]["out"]["mismatches"] == 4


def test_a_one_pass_variance_fails_on_offset_data():
    x = normal(16, 768) + 300
    assert not verify("layer_norm", {"x": x}, {"variance": (x * x).mean(1) - x.mean(1) ** 2})["passed"]
    assert verify("layer_norm", {"x": x}, {"variance": x.var(1)})["passed"]


@pytest.mark.parametrize("dtype", FLOATS)
def test_fixed_bits_allow_nothing_and_transcendentals_a_few_ulp(dtype):
    x = convert(np.array([0.6]), dtype)
    assert not judged("add", {"x": x, "y": x}, stepped(x + x))["passed"]
    sine, most = run("sin", {"x": x})["out"], 1 if x.itemsize == 2 else 4
    assert [judged("sin", {"x": x}, stepped(sine, steps))["passed"] for steps in (most, most + 1)] == [True, False]


def test_wide_integers_compare_exactly():
    x = np.array([2**62, -(2**63)])
    output = judged("cast", {"x": x}, x + np.array([1, 0]), {"out_dtype": "int64"})["outputs"]["out"]
    assert output["worst"] == [{"index": [0], "offset": 0, "got": 2**62 + 1, "wanted": 2**62, "bound": 0}]
    assert output["max_abs"] == 1


def test_nan_and_infinity_must_match_in_place():
    inputs = {"x": np.array([-1, 0, np.inf, 1], np.float32)}
    assert judged("log", inputs, ["NaN", "-Infinity", "Infinity", 0])["passed"]
    output = judged("log", inputs, [0, "Infinity", 3e38, "NaN"], rtol=1e30, atol=1e300)["outputs"]["out"]
    assert (output["mismatches"], output["max_abs"]) == (4, np.inf)


def test_a_result_may_overflow_only_where_the_truth_nearly_does():
    x = np.array([[40000, 40000], [30000, 30000]], np.float16)
    assert judged("reduce_sum", {"x": x}, ["Infinity", 60000], {"dim": [1]})["passed"]
    assert judged("reduce_sum", {"x": x}, [65504, "Infinity"], {"dim": [1]})["outputs"]["out"]["mismatches"] == 2


def tf32(x):
    return (x.view(np.uint32) & 0xFFFFE000).view(np.float32)


A, B, HALF = normal(16, 1024), normal(1024, 16), normal(64, 256, dtype="float16")
TINY = np.array([1e-39, 2e-38, 1], np.float32)
TIES = (np.arange(-99, 99, dtype=np.float32) + 0.5) * np.float32(0.3)


@pytest.mark.parametrize(
    ("op", "inputs", "got", "precision"),
    [
        ("matmul", {"x": A, "y": B}, tf32(A) @ tf32(B), {"multiply": "TF32"}),
        ("matmul", {"x": abs(A), "y": abs(B)}, tf32(abs(A)) @ tf32(abs(B)), {"multiply": "tf32"}),
        ("matmul", {"x": A, "y": B}, convert(convert(A, "bfloat16"), "float32") @ B, {"multiply": "bf16"}),
        ("reduce_sum", {"x": HALF}, np.cumsum(HALF, 0)[-1], {"accumulate": "float16"}),
        ("mul", {"x": TINY, "y": [8, 0.25, 3]}, np.array([0, 0, 3], np.float32), {"flush_subnormals": True}),
        ("realdiv", {"x": A, "y": 3}, A * np.float32(1 / 3), {"extra_ulp": 1}),
        (
            "quant_per_channel",
            {"x": TIES, "scale": 0.3},
            np.rint(TIES * np.float32(1 / 0.3)).astype("i1"),
            {"extra_ulp": 2},
        ),
    ],
)
def test_precision_admits_the_chip_it_describes_and_still_catches_faults(op, inputs, got, precision):
    assert not judged(op, inputs, got)["passed"]
    assert judged(op, inputs, got, precision=precision)["passed"]
    assert not judged(op, inputs, got + np.array(4, got.dtype), precision=precision)["passed"]


def test_extra_ulp_lets_a_quantiser_differ_only_at_a_tie():
    output = judged("quant", {"x": [2.5, 2.5, 2.4]}, [3, 1, 3], precision={"extra_ulp": 4})["outputs"]["out"]
    assert [entry["index"] for entry in output["worst"]] == [[1], [2]]


IMAGE = normal(2, 6, 12, 21, dtype="float16")
SINES = np.sin(IMAGE.astype(np.float64))


def changed(region, value):
    got = convert(SINES, "float16")
    got[region] = value(got[region])
    return got


@pytest.mark.parametrize(
    ("got", "pattern"),
    [
        (
            changed(np.s_[..., 16:], np.zeros_like),
            "only the last 5 columns (axis 3, from index 16: the tail after whole vectors of 8); zeros",
        ),
        (changed(np.s_[..., -1], np.cos), "only the last column"),
        (changed(np.s_[:, 4], np.cos), "only one channel (index 4 of axis 1)"),
        (changed(np.s_[:, :, ~np.pad(np.ones((10, 19), bool), 1)], np.cos), "only the border, 1 wide"),
        (changed(np.s_[...], np.zeros_like), "all zeros"),
        (changed(np.s_[...], lambda x: 2 * x), "a constant factor of 2"),
        (changed(np.s_[...], lambda x: x + 0.5), "a constant offset of 0.5"),
        (changed(np.s_[1, 2, 3, 4], lambda x: np.nan), "only one element; NaN"),
    ],
)
def test_a_failure_names_its_pattern(got, pattern):
    assert pattern in judged("sin", {"x": IMAGE}, got)["outputs"]["out"]["pattern"]


def test_scattered_errors_get_no_pattern():
    got = changed(np.random.default_rng(0).random(IMAGE.shape) < 0.02, np.cos)
    assert judged("sin", {"x": IMAGE}, got)["outputs"]["out"]["pattern"] is None


def test_truncation_is_named_whether_it_fails_or_not():
    squares = truncated(IMAGE.astype(np.float64) ** 2, "float16")
    assert "always toward zero" in judged("mul", {"x": IMAGE, "y": IMAGE}, squares)["outputs"]["out"]["pattern"]
    assert "always toward zero" in judged("sin", {"x": IMAGE}, truncated(SINES, "float16"))["warnings"][0]


def test_a_verdict_warns_only_when_it_proves_little():
    def warnings(x, y, **options):
        return " ".join(
            judged("matmul", {"x": x, "y": y}, run("matmul", {"x": x, "y": y})["out"], **options)["warnings"]
        )

    assert warnings(A, B) == warnings(abs(A), abs(B)) == ""
    assert "zeros would pass" in warnings(A * 1e-6, B, atol=1e-3)
    assert "zeros would pass" in warnings(A * 0, B)
    assert "a dropped term could pass" in warnings(*(convert(abs(x), "bfloat16") for x in (A, B)))
    assert "a dropped term could pass" in warnings(abs(A), abs(B), rtol=0.01)
    assert "no elements" in warnings(A[:0], B)


def test_offsets_are_those_of_the_candidates_own_buffer():
    x = normal(2, 17, 5, 4)
    got = run("reorder", {"x": -x}, {"format": "nChw8c"})["out"]
    assert judged("neg", {"x": x}, got)["passed"]
    got.data[730] += 1
    [worst] = judged("neg", {"x": x}, got)["outputs"]["out"]["worst"]
    assert (worst["index"], worst["offset"]) == ([1, 10, 2, 3], 730)


@pytest.mark.parametrize(
    ("op", "attrs", "got", "finding"),
    [
        ("neg", {}, A.T, "wrong shape: the candidate is float32 [1024, 16], but should be float32 [16, 1024]"),
        ("neg", {}, convert(A, "float16"), "wrong dtype"),
        ("neg", {}, Formatted(A[0, :1], (10**6, 10**6), "coo", np.zeros((2, 1), int)), "wrong shape"),
        ("split", {"num": 2}, [A], "has 1 tensors, but should have 2"),
        ("split", {"num": 2}, [A[:8], A[9:]], "piece 1: wrong shape"),
    ],
)
def test_a_candidate_that_does_not_fit_is_a_failed_verdict(op, attrs, got, finding):
    verdict = judged(op, {"x": A}, got, attrs)
    assert not verdict["passed"] and finding in verdict["explanation"]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"candidate": {}}, "candidate"),
        ({"candidate": {"output": [1]}}, "candidate.output"),
        ({"candidate": {"offset": [1]}}, "candidate.offset"),
        ({"candidate": {"out": None}}, "candidate.out"),
        ({"rtol": -1}, "rtol"),
        ({"atol": "NaN"}, "atol"),
        ({"precision": "tf32"}, "precision"),
        ({"precision": {"multiply": "int8"}}, "precision.multiply"),
        ({"precision": {"accumulate": 0}}, "precision.accumulate"),
        ({"precision": {"ftz": True}}, "precision.ftz"),
        ({"precision": {"extra_ulp": 1}, "rtol": 0}, "precision"),
        ({"maps": "yes"}, "maps"),
    ],
)
def test_a_bad_request_names_its_field(change, field):
    with pytest.raises(InvalidRequest) as refusal:
        prepare_verdict("dynamic_quant", {"inputs": {"x": [1.0]}, "candidate": {"out": [127]}} | change)
    assert refusal.value.field == field


def test_a_verdict_stops_when_its_caller_leaves():
    with pytest.raises(Cancelled):
        prepare_verdict("matmul", {"inputs": {"x": A, "y": B}, "candidate": {"out": A @ B}}).run(lambda: True)
