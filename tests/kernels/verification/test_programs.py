"""Verdicts and test vectors for whole programs."""

import numpy as np
import pytest

from benchmarks import verdicts_fused, verdicts_programs
from tensorpost_kernels import InvalidRequest, cases, check, compile, verify
from tensorpost_kernels.runtime.jobs import Cancelled, never
from tensorpost_kernels.verification import prepare_cases, prepare_verdict
from tensorpost_tensors.dtypes import convert


def normal(*shape, dtype="float32", seed=0):
    return convert(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def halved(array, dtype="bfloat16"):
    return convert(array, dtype).astype(np.float32)


def program(placeholders, *nodes, outputs=None, dtype="float32", **others):
    """A node is its operator, its inputs, its output, and perhaps its attributes."""
    return {
        "placeholders": {name: {"dtype": dtype, "shape": shape} for name, shape in placeholders.items()},
        "nodes": [
            {"op": op, "inputs": inputs, "outputs": {"out": out}, "attrs": attrs[0] if attrs else {}}
            for op, inputs, out, *attrs in nodes
        ],
        "outputs": outputs or [nodes[-1][2]],
        **others,
    }


def attention(dtype="float32"):
    return program(
        {"q": ["n", 16], "k": ["m", 16], "v": ["m", 16]},
        ("matmul", {"x": "q", "y": "k"}, "s", {"transpose_y": True}),
        ("softmax", {"x": "s"}, "p"),
        ("matmul", {"x": "p", "y": "v"}, "o"),
        dtype=dtype,
    )


def softmax(scores):
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


INPUTS = {"q": normal(24, 16) / 2, "k": normal(40, 16) / 2, "v": normal(40, 16, seed=1)}
SCORES = INPUTS["q"] @ INPUTS["k"].T
WEIGHTS = softmax(SCORES)
OUT = WEIGHTS @ INPUTS["v"]


@pytest.mark.parametrize(("dtype", "kind"), [("bfloat16", "zero-mean"), ("float32", "repeated rows")])
@pytest.mark.parametrize("family", ["MLP's gradient", "as a program", "FP8"])
def test_sound_fused_kernels_pass_and_planted_faults_fail(family, dtype, kind):
    trials = list(verdicts_fused.trials(2, [dtype], [kind], family=family, runs=16, most_faults=2))
    assert [trial for trial in trials if trial.passes[0] != trial.sound] == []
    assert {trial.sound for trial in trials} == {True, False}


@pytest.mark.peers
def test_pytorchs_attention_and_its_gradient_pass():
    import torch

    trials = verdicts_fused.trials(2, ["bfloat16"], ["zero-mean"], torch, "attention", runs=16, most_faults=0)
    assert [trial.passes[0] for trial in trials if trial.kernel == "PyTorch"] == [True] * 6


def test_a_verdict_repeats_and_says_how_much_of_a_limit_is_used():
    verdict = verify(attention(), INPUTS, {"o": OUT})
    assert verdict and 0 < verdict["used"] < 1 and not verdict["warnings"] and "first_failure" not in verdict
    assert verify(attention(), INPUTS, {"o": OUT}) == verdict
    assert verify(attention(), INPUTS, {"o": OUT}, seed=1)["used"] != verdict["used"]


def test_inner_values_name_the_first_wrong_node():
    weights = softmax(SCORES * 1.01)
    wrong = {"o": weights @ INPUTS["v"]}
    assert verify(attention(), INPUTS, wrong, hints=False)["first_failure"]["suspects"] == [0, 1, 2]
    verdict = verify(attention(), INPUTS, wrong | {"p": weights, "s": SCORES}, hints=False)
    assert verdict["first_failure"] == {"value": "p", "node": 1, "op": "softmax", "name": None, "suspects": [1]}
    assert "The first wrong value is p, from nodes[1] (softmax)." in str(verdict)
    assert verify(attention(), INPUTS, {"p": convert(WEIGHTS, "float16")})


def test_a_failure_offers_the_declarations_that_would_pass_it():
    candidate = {"o": halved(WEIGHTS) @ INPUTS["v"]}
    hints = verify(attention(), INPUTS, candidate)["would_pass_with"]
    assert {"values": {"p": "bfloat16"}} in hints
    assert all(verify(attention(), INPUTS, candidate, precision=hint) for hint in hints)
    assert verify(attention(), INPUTS, {"o": OUT[::-1]})["would_pass_with"] == []


def test_values_are_rounded_to_their_dtypes_unless_declared_otherwise():
    inputs = {name: convert(array, "bfloat16") for name, array in INPUTS.items()}
    q, k, v = (array.astype(np.float32) for array in inputs.values())

    def passes(out, **precision):
        return verify(attention("bfloat16"), inputs, {"o": out}, precision=precision, hints=False).passed

    in_steps, fused = (halved(softmax(scores)) @ v for scores in (halved(q @ k.T), q @ k.T))
    assert passes(convert(in_steps, "bfloat16")) and not passes(convert(in_steps, "bfloat16"), intermediates="float32")
    assert not passes(fused) and passes(fused, intermediates="float32", values={"p": "bfloat16"})


def test_small_errors_fail_together():
    inputs = {name: convert(array, "bfloat16") for name, array in INPUTS.items()}
    q, k, v = (array.astype(np.float32) for array in inputs.values())
    exact = softmax(q @ k.T) @ v
    options = {"precision": {"intermediates": "float32", "values": {"p": "bfloat16"}}, "hints": False}
    deviation = np.sqrt(softmax(q @ k.T) ** 2 @ v**2) * 0.42 / 256
    output = verify(attention("bfloat16"), inputs, {"o": exact + 3 * deviation}, **options)["outputs"]["o"]
    assert not output["passed"] and output["mismatches"] == 0 and "together" in output["findings"][0]


def test_partials_allow_a_sum_whose_parts_are_rounded():
    x, y = normal(16, 512), normal(512, 16)
    product = program({"x": [16, 512], "y": [512, 16]}, ("matmul", {"x": "x", "y": "y"}, "o"))
    total = 0
    for start in range(0, 512, 16):
        total = halved(total + x[:, start : start + 16] @ y[start : start + 16])
    for subject, name in ((product, "o"), ("matmul", "out")):
        counts = [{"partials": {name: {"dtype": "bfloat16", "count": count}}} for count in (1, 32)]
        assert [verify(subject, {"x": x, "y": y}, {name: total}, precision=each).passed for each in counts] == [
            False,
            True,
        ]


def test_an_index_may_differ_only_near_a_tie():
    routing = program({"x": [64, 32], "w": [32, 8]}, ("matmul", {"x": "x", "y": "w"}, "s"), dtype="bfloat16")
    routing["nodes"].append({"op": "argmax", "inputs": {"x": "s"}, "outputs": {"out": "e"}, "attrs": {"axis": 1}})
    routing["outputs"] = ["e"]
    w = normal(32, 8)
    w[:, 1] = w[:, 0] * 1.004
    inputs = {"x": normal(64, 32, dtype="bfloat16"), "w": convert(w, "bfloat16")}
    chosen = compile(routing)(inputs)["e"]
    exact = (inputs["x"].astype(float) @ inputs["w"].astype(float)).argmax(1).reshape(chosen.shape)
    assert (chosen != exact).any() and verify(routing, inputs, {"e": chosen})
    assert not verify(routing, inputs, {"e": (chosen + 3) % 8}, hints=False)


def test_moves_must_be_exact():
    moved = program({"x": [4, 6]}, ("transpose", {"x": "x"}, "t", {"perm": [1, 0]}), ("neg", {"x": "t"}, "o"))
    x = normal(4, 6)
    assert verify(moved, {"x": x}, {"o": -x.T}) and not verify(moved, {"x": x}, {"o": np.nextafter(-x.T, 9)})


def test_what_cannot_be_bounded_is_said():
    root = program(
        {"x": [8], "y": [8]}, ("exp", {"x": "x"}, "e"), ("sub", {"x": "e", "y": "y"}, "d"), ("sqrt", {"x": "d"}, "o")
    )
    x = normal(8)
    inputs = {"x": x, "y": np.nextafter(np.exp(x.astype(float)).astype(np.float32), -9)}
    assert "have no bound" in verify(root, inputs, {"o": np.ones(8, np.float32)})["warnings"][0]
    growing = program({"x": [2]}, ("exp", {"x": "x"}, "e"), ("log", {"x": "e"}, "o"), dtype="float16")
    assert "which float16 cannot hold" in verify(growing, {"x": [1, 20]}, {"o": [1, 20]})["warnings"][0]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"candidate": {}}, "candidate"),
        ({"candidate": {"out": OUT}}, "candidate.out"),
        ({"inputs": {"q": INPUTS["q"]}}, "inputs.k"),
        ({"attrs": {"axis": 1}}, "attrs"),
        ({"runs": 2}, "runs"),
        ({"precision": {"values": {"weights": "bfloat16"}}}, "precision.values.weights"),
        ({"precision": {"values": {"p": "int8"}}}, "precision.values.p"),
        ({"precision": {"partials": {"o": {"dtype": "bfloat16"}}}}, "precision.partials.o.count"),
        ({"precision": {"chip": "ampere"}}, "precision.chip"),
        ({"precision": {"functions": True}}, "precision.functions"),
    ],
)
def test_a_bad_request_names_its_field(change, field):
    with pytest.raises(InvalidRequest) as refusal:
        prepare_verdict(attention(), {"inputs": INPUTS, "candidate": {"o": OUT}} | change)
    assert refusal.value.field == field


def test_a_verdict_is_costed_before_it_runs_and_stops_when_its_caller_leaves():
    def job(length, most_work=np.inf, **options):
        inputs = dict.fromkeys("qkv", np.broadcast_to(np.float32(0), (length, 16)))
        return prepare_verdict(attention(), {"inputs": inputs, "candidate": {"o": inputs["v"]}, **options}, most_work)

    assert job(10**5).cost.scratch_bytes > 8 * 10**10
    assert job(512, runs=512, hints=False).cost.work > 8 * job(512, hints=False).cost.work
    assert job(64).cost.work > 10**9 >= job(64, most_work=10**9).cost.work
    asked = iter(range(10**6))
    with pytest.raises(Cancelled):
        job(64).run(lambda: next(asked) > 100)


def test_cases_draw_named_sizes_and_pass_their_own_verdicts():
    batch = cases(attention("float16"), count=4, sizes={"n": 5})
    assert {case["inputs"]["q"].shape for case in batch} == {(5, 16)}
    assert len({case["inputs"]["k"].shape for case in batch}) > 2
    assert all(verify(attention("float16"), case["inputs"], case["outputs"], runs=16) for case in batch)
    assert prepare_cases(attention(), {"sizes": {"n": 10**6, "m": 10**6}}).cost.work > 10**15
    with pytest.raises(InvalidRequest, match="no placeholder has a dimension named 'k'"):
        prepare_cases(attention(), {"sizes": {"k": 3}}).run(never)


def test_cases_keep_indices_within_their_tables():
    lookup = program({"table": [5, "d"]}, ("gather", {"x": "table", "index": "ids"}, "o"))
    lookup["placeholders"]["ids"] = {"dtype": "int64", "shape": [40]}
    assert all(0 < case["inputs"]["ids"].max() < 5 for case in cases(lookup, count=3, sizes={"d": 9}))


def test_check_finds_a_softmax_that_never_subtracts_its_maximum():
    def careless(q, k, v):
        with np.errstate(all="ignore"):
            return np.exp(q @ k.T) / np.exp(q @ k.T).sum(-1, keepdims=True) @ v

    options = {"count": 12, "sizes": {"n": 9, "m": 20}, "runs": 16}
    check(attention(), lambda q, k, v: softmax(q @ k.T) @ v, **options)
    with pytest.raises(AssertionError, match=r"(?s)the program: \d+ of 12 cases failed.*NaN there"):
        check(attention(), careless, **options)


def test_a_mask_of_minus_infinity_and_shared_heads_are_followed():
    inputs = {name: normal(1, heads, 9, 8, dtype="float16") for name, heads in zip("qkv", (4, 2, 2), strict=True)}
    document = verdicts_programs.attention(inputs, causal=True)
    verdict = verify(document, inputs, compile(document)(inputs))
    assert verdict and not verdict["warnings"]
