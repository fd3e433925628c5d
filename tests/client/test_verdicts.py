import numpy as np
import pytest

from tensorpost import Client, InvalidRequest, ProgramBuilder

X = np.linspace(-2, 2, 50, dtype=np.float32)


def test_a_verdict_is_true_only_if_it_passed(client):
    assert client.verify("muls", {"x": X}, {"out": X * 2}, {"var_attr": 2})
    wrong = client.verify("muls", {"x": X}, {"out": X * 2.001}, {"var_attr": 2})
    assert not wrong and not wrong.passed and wrong["outputs"]["out"]["mismatches"] == 50 and "50" in str(wrong)
    assert client.verify("muls", {"x": X}, {"out": X * 2.001}, {"var_attr": 2}, rtol=0.01)


def test_cases_hold_writable_arrays_and_follow_the_options(client):
    cases = client.cases("add", count=3, dtype=np.float16, shape=[4, 37], errors=False, vary=[])
    assert len(cases) == 3
    for case in cases:
        x, out = case["inputs"]["x"], case["outputs"]["out"]
        assert (x.dtype, x.shape) == (np.float16, (4, 37)) and x.flags.writeable
        np.testing.assert_array_equal(client.ops.add(**case["inputs"]), out)


def test_check_passes_a_sound_kernel_even_one_that_works_in_place(client):
    seen = []
    client.check("neg", lambda x: seen.append(x) or np.negative(x, out=x), dtype="float32", count=5)
    client.check("add", np.add, dtype="int8", shape=[])
    assert len(seen) == 5


@pytest.mark.parametrize("op", ["layer_norm", "split", "concat", "conv2d_grad", "reorder"])
def test_check_takes_named_tuples_lists_and_formats(server_url, op):
    client = Client(server_url)
    client.check(op, getattr(client.ops, op), dtype="float32", count=6)


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_program_stands_in_place_of_an_operator(server_url, name, tmp_path, is_stored):
    client, p = Client(server_url), ProgramBuilder()
    program = p.build(y=p.ops.tanh(p.placeholder("x", "float32", ["n"])) * np.float32(2))
    subject = client.put_program(name, program) if is_stored else program
    assert client.verify(subject, {"x": X}, {"y": 2 * np.tanh(X)})
    assert not client.verify(subject, {"x": X}, {"y": 2.01 * np.tanh(X)})
    [case] = client.cases(subject, count=1, sizes={"n": 7})
    assert case["inputs"]["x"].shape == case["outputs"]["y"].shape == (7,)
    client.check(subject, lambda x: 2 * np.tanh(x), count=3)
    with pytest.raises(AssertionError, match="cases failed"):
        client.check(subject, np.tanh, count=3, report=tmp_path / "report.html")
    assert (tmp_path / "report.html").exists()
    with pytest.raises(InvalidRequest, match="build"):
        client.check(p, np.tanh)


def test_check_explains_a_wrong_kernel_and_names_the_case_of_a_crash(client):
    def misses_the_last(x):
        out = np.array(-x)
        out.flat[-1:] = 0
        return out

    with pytest.raises(AssertionError, match=r"neg: \d+ of 8 cases failed, with seed 0.\s+case "):
        client.check("neg", misses_the_last, dtype="float32", count=8)
    with pytest.raises(ZeroDivisionError, match="in case"):
        client.check("neg", lambda x: 1 / 0)
