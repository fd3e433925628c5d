"""On `jit`, a row's bits depend on that row alone: not on its batch, the threads, or whether weights are packed."""

import numpy as np
import pytest

import tensorpost_kernels
from tensorpost import ProgramBuilder
from tensorpost_kernels.runtime import machine

from .checks import draw

PARTS = [(0, 1), (1, 3), (3, 6), (2, 9), (5, 22), (-1, None)]


def alone(op, rows, others, attrs):
    return next(iter(tensorpost_kernels.run(op, rows | others, attrs, "jit").values()))


def in_a_program(op, rows, others, attrs):
    p = ProgramBuilder()
    fed = {name: p.placeholder(name, array.dtype.name, list(array.shape)) for name, array in rows.items()}
    result = getattr(p.ops, op)(**fed, **others, **attrs)
    return tensorpost_kernels.compile(p.build(y=result[0] if isinstance(result, tuple) else result))(rows, "jit")["y"]


def assert_rows_stand_alone(monkeypatch, ways, op, rows, others=None, attrs=None):
    """Every way gives each part of the batch the bits that the first way gives it within the whole."""
    others, attrs, count = others or {}, attrs or {}, len(next(iter(rows.values())))
    whole = ways[0](op, rows, others, attrs)
    for way in ways:
        # Recorded launches are kept by shape, so each number of threads gets sizes of its own.
        for threads, part in [*zip([2, 1, 7] * 2, PARTS, strict=True), (1, (1, None)), (16, (0, count - 2))]:
            monkeypatch.setattr(machine, "_threads", threads)
            got = way(op, {name: array[slice(*part)] for name, array in rows.items()}, others, attrs)
            assert got.tobytes() == whole[slice(*part)].tobytes(), (way.__name__, part)


@pytest.mark.parametrize(("terms", "columns"), [(37, 5), (200, 97), (1411, 150)])
@pytest.mark.parametrize("transposed", [False, True])
def test_products(monkeypatch, terms, columns, transposed):
    random = np.random.default_rng(0)
    x, y = draw(random, (1030, terms)), draw(random, (columns, terms) if transposed else (terms, columns))
    assert_rows_stand_alone(
        monkeypatch, [alone, in_a_program], "matmul", {"x": x}, {"y": y}, {"transpose_y": transposed}
    )


def test_products_of_narrow_weights_and_of_stacks(monkeypatch):
    random = np.random.default_rng(0)
    x, y = draw(random, (140, 700), "bfloat16"), draw(random, (700, 70), "bfloat16")
    assert_rows_stand_alone(monkeypatch, [alone, in_a_program], "matmul", {"x": x}, {"y": y})
    stacks = {"x": draw(random, (23, 2, 150)), "y": draw(random, (23, 150, 97))}
    assert_rows_stand_alone(monkeypatch, [alone], "matmul", stacks)


@pytest.mark.parametrize(
    ("channels", "filter", "side"),
    [(3, (9, 3, 3, 3), 20), (80, (40, 80, 3, 3), 7), (20, (20, 1, 3, 3), 9), (700, (17, 700, 1, 1), 1)],
)
@pytest.mark.parametrize("way", [alone, in_a_program])
def test_convolutions(monkeypatch, way, channels, filter, side):
    random = np.random.default_rng(0)
    images, weights = {"input": draw(random, (24, channels, side, side))}, {"filter": draw(random, filter)}
    attrs = {"groups": channels // filter[1], "paddings": [filter[2] // 2] * 2}
    assert_rows_stand_alone(monkeypatch, [way], "conv2d", images, weights, attrs)


@pytest.mark.parametrize("length", [7, 389, 9001])
@pytest.mark.parametrize("op", ["layer_norm", "rms_norm", "softmax", "reduce_sum", "reduce_mean"])
def test_kernels_along_rows(monkeypatch, op, length):
    x, attrs = draw(np.random.default_rng(0), (400, length)), {"dim": [1]} if "reduce" in op else {}
    assert_rows_stand_alone(monkeypatch, [alone], op, {"x": x}, attrs=attrs)


def test_a_sum_over_a_middle_axis(monkeypatch):
    x = draw(np.random.default_rng(0), (24, 300, 19))
    assert_rows_stand_alone(monkeypatch, [alone], "reduce_sum", {"x": x}, attrs={"dim": [1]})


def _attention_inputs(batch, queries, keys):
    random = np.random.default_rng(0)
    shapes = {"query": (batch, 4, queries, 24), "key": (batch, 2, keys, 24), "value": (batch, 2, keys, 20)}
    return {name: draw(random, shape) for name, shape in shapes.items()}


@pytest.mark.parametrize("queries", [1, 70])
def test_attention(monkeypatch, queries):
    assert_rows_stand_alone(monkeypatch, [alone, in_a_program], "attention", _attention_inputs(24, queries, 600))


def test_a_token_with_a_cache_has_the_bits_that_it_has_in_the_whole_sequence():
    inputs, causal = _attention_inputs(1, 600, 600), {"causal": "bottom_right"}
    whole = alone("attention", inputs, {}, causal)
    for place in (0, 17, 255, 256, 599):
        seen = {name: array[:, :, place * (name == "query") : place + 1] for name, array in inputs.items()}
        assert alone("attention", seen, {}, causal).tobytes() == whole[:, :, place].tobytes()


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min])
def test_padding_that_is_masked_changes_no_bit(hidden):
    inputs, mask = _attention_inputs(1, 530, 530), np.where(np.arange(530) < 41, 0, hidden).astype(np.float32)
    short = alone("attention", {name: array[:, :, :41] for name, array in inputs.items()}, {}, {})
    assert alone("attention", inputs, {"mask": mask}, {})[:, :, :41].tobytes() == short.tobytes()
