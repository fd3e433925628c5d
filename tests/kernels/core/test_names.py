"""Whose operator a name means."""

import pytest

from tensorpost_kernels import NotFound, run
from tests.kernels.backends.jit.test_runtime import python

PLUGIN = '''
import numpy as np, tensorpost_kernels as k
from tensorpost_kernels.dispatch.metadata import list_operators
from tensorpost_kernels.programs import Program

def negated(op):
    node = {"op": op, "inputs": {"x": "x"}, "outputs": {"out": "y"}}
    return {"placeholders": {"x": {"dtype": "float32", "shape": ["n"]}}, "nodes": [node], "outputs": ["y"]}

stored_before = Program(negated("abs")).document

@k.operator(aliases=["Floor"])
def abs(x: k.Float) -> k.Float:
    """Not ours."""
    return x + 100

x = {"x": np.full(100_000, -1.5, np.float32)}
results = [k.run(op, x)["out"] for op in ("abs", "floor", "tensorpost.abs")]
results += [k.compile(each)(x)["y"] for each in (negated("abs"), Program(negated("abs")).document, stored_before)]
print(*(result[0] for result in results), [op["summary"] for op in list_operators() if op["name"] in ("abs", "floor")])
'''


def test_a_plugins_operator_wins_over_a_later_built_in_one_which_stored_programs_keep():
    assert python("-c", PLUGIN) == "98.5 98.5 1.5 98.5 98.5 1.5 ['Not ours.']"


@pytest.mark.parametrize(
    ("name", "hint"),
    [("where", "select_v2"), ("embedding", "gather"), ("scaled_dot_product_attention", "attention"), ("tnah", "tanh")],
)
def test_an_unknown_operator_gets_the_usual_or_a_close_name(name, hint):
    with pytest.raises(NotFound, match=f"Did you mean '{hint}'"):
        run(name, {})


@pytest.mark.parametrize("name", ["beam_search", "flip", "isinf", "randn", "hardtanh", "reduce_any", "logit"])
def test_a_name_that_is_no_slip_for_ours_gets_no_guess(name):
    with pytest.raises(NotFound, match=rf"'{name}'\. GET /v1/ops lists them"):
        run(name, {})
