"""Matrix products and convolutions."""

import math
import string
from collections.abc import Sequence
from typing import Any

from ..builder import Builder
from ..table import translates
from ..values import Extent, Refusal, Value


@translates("MatMul")
def matmul(g: Builder, a: Value, b: Value) -> Value:
    if a.dtype.startswith("uint"):  # Both wrap, so the low bits agree.
        return (a.cast("int64") @ b.cast("int64")).cast(a.dtype)
    return a @ b


@translates("Gemm")
def gemm(
    g: Builder,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    if "int" in a.dtype and not (alpha.is_integer() and beta.is_integer()):
        raise Refusal("integers with a fractional alpha or beta are not supported")
    product = g.op("matmul", a, b, transpose_x=transA, transpose_y=transB).shaped([None, None])
    scaled = product if alpha == 1 else product * alpha
    return scaled if c is None or beta == 0 else scaled + (c if beta == 1 else c * beta)


def convolution(
    g: Builder,
    name: str,
    x: Value,
    w: Value,
    *others: Value | None,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[Extent] = (),
    strides: Sequence[int] = (),
) -> Value:
    """A call of one of our convolutions with ONNX's attributes. One over a single axis gains another, of size 1."""
    rank = w.rank - 2
    x = x.of_rank(w.rank)
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    if auto_pad in ("SAME_UPPER", "SAME_LOWER"):
        totals = [_same_padding(g, *axis) for axis in zip(x.shape[2:], w.shape[2:], strides, dilations, strict=True)]
        pairs = [(total // 2, total - total // 2)[:: 1 if auto_pad == "SAME_UPPER" else -1] for total in totals]
    elif auto_pad in ("NOTSET", "", "VALID"):
        pads = pads if pads and auto_pad != "VALID" else [0] * 2 * rank
        pairs = list(zip(pads[:rank], pads[rank:], strict=True))
    else:
        raise Refusal(f"the auto_pad {auto_pad!r} is not supported")
    if rank == 1:
        x, w, strides, dilations, pairs = (
            x.unsqueeze(2),
            w.unsqueeze(2),
            [1, *strides],
            [1, *dilations],
            [(0, 0), *pairs],
        )
    paddings = [padding for pair in pairs for padding in pair]
    result: Value = g.op(name, x, w, *others, strides=strides, paddings=paddings, dilations=dilations, groups=group)
    return result.shaped([x.shape[0], w.shape[0], *[1] * (rank == 1), *[None] * rank])


def _same_padding(g: Builder, extent: Extent, window: Extent, stride: int, dilation: int) -> Extent:
    span = (window - 1) * dilation + 1
    missing = span - 1 if stride == 1 else span - 1 - (extent - 1) % stride
    return g.op("maximum", g.sizes([missing]), 0).entries()[0]  # type: ignore[no-any-return]


def along_channels(vector: Value, rank: int) -> Value:
    """A value for each channel, shaped to broadcast against images of this rank."""
    return vector.reshape([-1, *[1] * (rank - 2)])


@translates("Conv")
def conv(g: Builder, x: Value, w: Value, bias: Value | None = None, **attrs: Any) -> Value:
    if w.rank not in (3, 4, 5):
        raise Refusal(f"a convolution over {w.rank - 2} axes is not supported")
    result = convolution(g, "conv3d" if w.rank == 5 else "conv2d", x, w, **attrs)
    result = result if bias is None else result + along_channels(bias, result.rank)
    return result.squeeze(2) if w.rank == 3 else result


@translates("Einsum")
def einsum(g: Builder, *operands: Value, equation: str) -> Value:
    terms, result = _subscripts(equation, [operand.rank for operand in operands])
    (value, letters), *rest = [_diagonal(g, *pair) for pair in zip(operands, terms, strict=True)]
    for index, (other, others) in enumerate(rest):
        kept = set(result).union(*(later for _, later in rest[index + 1 :]))
        left, right = _summed(g, value, letters, {*kept, *others}), _summed(g, other, others, {*kept, *letters})
        value, letters = _contracted(g, *left, *right, kept)
    value, letters = _summed(g, value, letters, set(result))
    return value.transpose(*map(letters.index, result))


def _subscripts(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """The letters of each operand and of the result. Other characters stand for the axes under an ellipsis."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    spans = [rank - len(term) + 3 if "..." in term else 0 for term, rank in zip(terms, ranks, strict=True)]
    shared = "".join(chr(0x100 + axis) for axis in range(max(spans)))
    if not arrow:
        result = "..." + "".join(letter for letter in sorted(string.ascii_letters) if given.count(letter) == 1)
    terms = [term.replace("...", shared[len(shared) - span :]) for term, span in zip(terms, spans, strict=True)]
    if [len(term) for term in terms] != ranks:
        raise Refusal(f"the equation {equation!r} does not fit operands of the ranks {ranks}")
    return terms, result.replace("...", shared)


def _diagonal(g: Builder, x: Value, letters: str) -> tuple[Value, str]:
    """An operand in which no letter stands twice."""
    for first, letter in enumerate(letters):
        if (second := letters.rfind(letter)) != first:
            others = [axis for axis in range(x.rank) if axis not in (first, second)]
            extent, moved = x.shape[first], x.transpose(*others, first, second)
            flat = moved.reshape([*moved.shape[:-2], extent * extent])
            taken = flat.take(-1, g.op("arange", stop=extent) * (extent + 1))
            return _diagonal(g, taken, "".join(letters[axis] for axis in others) + letter)
    return x, letters


def _summed(g: Builder, x: Value, letters: str, kept: set[str]) -> tuple[Value, str]:
    axes = [axis for axis, letter in enumerate(letters) if letter not in kept]
    total = g.op("reduce_sum", x, dim=axes, out_dtype=x.dtype) if axes else x
    return total, "".join(filter(kept.__contains__, letters))


def _contracted(g: Builder, x: Value, left: str, y: Value, right: str, kept: set[str]) -> tuple[Value, str]:
    """Two operands as one product of stacks of matrices."""
    batch, inner = ([each for each in left if each in right and (each in kept) == stays] for stays in (True, False))
    rows, columns = [each for each in left if each not in right], [each for each in right if each not in left]
    left_sizes, right_sizes = dict(zip(left, x.shape, strict=True)), dict(zip(right, y.shape, strict=True))

    def stack(operand: Value, sizes: dict[str, Any], first: list[str], second: list[str]) -> Value:
        ordered = operand.transpose(*map(list(sizes).index, batch + first + second))
        matrix = [math.prod(sizes[each] for each in group) for group in (first, second)]
        return ordered.reshape([*ordered.shape[: len(batch)], *matrix])

    if inner:
        product = matmul(g, stack(x, left_sizes, rows, inner), stack(y, right_sizes, inner, columns))
    else:
        product = stack(x, left_sizes, rows, []) * stack(y, right_sizes, [], columns)
    shape = [
        *product.shape[: len(batch)],
        *(left_sizes[each] for each in rows),
        *(right_sizes[each] for each in columns),
    ]
    return product.reshape(shape), "".join(batch + rows + columns)
