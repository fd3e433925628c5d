import inspect

import numpy as np
import pytest

import tensorpost_kernels
from tensorpost import Client, InvalidRequest, ProgramBuilder, Ref

X = np.float32([[1, -2, 3], [0.5, 3, -6]])
W = np.float32([[1, 2], [3, 4], [5, 6]])


@pytest.fixture
def p():
    return ProgramBuilder()


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: (2 - x) * (x + X) / 4 - -x,
        lambda x: X + 1 / x + np.float32(2) * x,
        lambda x: W @ (x @ W),
        lambda x: (x < 1) | ~(x > 2) & (x != 1),
        lambda x: (x <= 1) & (x >= -2) | (x == X[1]),
        lambda x: x[-1, 1:] + x[:, :2][0] + x[:][0, np.int64(-2)],
        lambda x: abs(x) ** 2 + 2**x,
    ],
)
def test_python_operators_mean_what_they_do_in_numpy(p, formula):
    program = p.build(y=formula(p.placeholder("x", "float32", ["n", 3])))
    np.testing.assert_array_equal(tensorpost_kernels.compile(program)({"x": X})["y"], formula(X), strict=True)


INDEX = np.s_


@pytest.mark.parametrize(
    "index",
    [
        INDEX[...],
        INDEX[None],
        INDEX[..., None],
        INDEX[..., -1],
        INDEX[0, ..., 1:],
        INDEX[None, 1, None, ..., None, 2, None, :2],
        INDEX[:, None, ::2, ..., ::-1],
        INDEX[1, -2::-2, 3:0:-1, None],
        INDEX[0, 0, 0, ...],
        INDEX[:, -9::-1, 9:-9:-3],
    ],
)
def test_indexing_is_numpys(p, index):
    x = np.arange(24).reshape(2, 3, 4)
    program = p.build(y=p.placeholder("x", "int64", ["n", 3, 4])[index].T)
    np.testing.assert_array_equal(tensorpost_kernels.compile(program)({"x": x})["y"], x[index].T, strict=True)


def test_a_ref_takes_the_same_operators(p, server_url):
    client = Client(server_url)
    w = client.put_tensor("builder.w", -W)

    def formula(x, w):
        return x @ (abs(w) ** 2)[:, ::-1] + (X @ w)[0] * w.T[None, ..., 0]

    program = p.build(y=formula(p.placeholder("x", "float32", [2, 3]), w))
    assert [constant for constant in program["constants"].values() if isinstance(constant, Ref)] == [Ref("builder.w")]
    np.testing.assert_array_equal(client.run_program(program, {"x": X})["y"], formula(X, -W))
    with pytest.raises(InvalidRequest, match="part of a program"):
        client.ops.neg(w.T)


def test_lists_and_several_outputs(p):
    first, rest = p.ops.split(p.placeholder("x", "float32", ["n", 3]), axis=1, sections=[1, 2])
    mean = p.ops.layer_norm(p.ops.concat([rest, first, X], axis=1)).mean
    program = p.build({"a mean": p.ops.reshape(mean, shape=["n", 1])})
    assert list(program["nodes"][-2]["outputs"]) == ["mean"]
    np.testing.assert_allclose(tensorpost_kernels.compile(program)({"x": X})["a mean"], X.mean(1, keepdims=True))


def test_an_array_is_one_constant_and_what_is_not_needed_is_left_out(p):
    x = p.placeholder("constant_1", "float32", [2, 3])
    p.ops.tanh(x) + W
    program = p.build(y=p.node("add", {"x": x * X, "y": X})["out"])
    assert [node["op"] for node in program["nodes"]] == ["mul", "add"]
    assert list(program["constants"]) == ["constant_2"]


def test_arrays_that_are_only_equal_stay_apart_so_that_each_can_be_replaced(p):
    y = p.placeholder("x", "float32", [2])
    for _ in range(20):
        y = y + np.zeros(2, np.float32)
    assert len(p.build(y=y)["constants"]) == 20


def test_a_value_feeds_an_attribute_or_an_entry_of_one(p):
    x, count = p.placeholder("x", "float32", ["n", 3]), p.placeholder("count", "int64", [])
    flat = p.ops.reshape(x, shape=[p.ops.shape(x)[1], -1])
    program = p.build(back=p.ops.reshape(flat, shape=p.ops.shape(x)), flat=flat, first=x[:, :count])
    results = tensorpost_kernels.compile(program)({"x": X, "count": 2})
    for name, wanted in {"back": X, "flat": X.reshape(3, -1), "first": X[:, :2]}.items():
        np.testing.assert_array_equal(results[name], wanted, strict=True)


def test_a_refusal_quotes_the_nodes_name_or_else_the_line_that_made_it(p, server_url):
    client, x = Client(server_url), p.placeholder("x", "float32", ["n", 3])
    wrong, sometimes_wrong, line = x @ W.T, x + X, inspect.currentframe().f_lineno
    with pytest.raises(InvalidRequest, match=f"test_builder.py:{line}"):
        client.put_program("refused", p.build(y=wrong))
    with pytest.raises(InvalidRequest, match=f"test_builder.py:{line}"):
        client.run_program(p.build(y=sometimes_wrong), {"x": np.ones((5, 3), np.float32)})
    with pytest.raises(InvalidRequest, match="second layer"):
        client.put_program("refused", p.build(y=p.ops.matmul(x, X, name="second layer")))


def test_mistakes_are_named(p):
    x = p.placeholder("x", "float32", [2])
    y = -x
    for mistake, message in [
        (lambda: p.placeholder("x", "int8", []), "already has"),
        (lambda: p.placeholder("z", "float31", []), "float32"),
        (lambda: p.build(x=y), "has this name"),
        (lambda: p.build(a=y, b=y), "already named"),
        (lambda: p.build(a=p.ops.layer_norm(x)), "one value"),
        (lambda: p.build(), "needs an output"),
        (lambda: ProgramBuilder().ops.neg(x), "another program"),
    ]:
        with pytest.raises(InvalidRequest, match=message):
            mistake()
    for mistake in [lambda: bool(x > 0), lambda: list(x), lambda: x[[0, 1]], lambda: x[..., 0, ...], lambda: x[x]]:
        with pytest.raises(TypeError):
            mistake()


@pytest.mark.parametrize("scale", [np.empty(2, np.float32), [0.0, 0.0]])
@pytest.mark.parametrize("explicit", [False, True])
def test_a_constant_holds_what_its_array_held_when_it_was_used(p, scale, explicit):
    y = p.placeholder("x", "float32", [2])
    for factor in (2, 3):
        scale[:] = [factor] * 2
        y = y * (p.constant(scale) if explicit else scale)
    scale[:] = [0, 0]
    assert tensorpost_kernels.compile(p.build(y=y))({"x": [1, 1]})["y"].tolist() == [6, 6]
