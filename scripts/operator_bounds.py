"""For the operator pages: how far each operator's result may be off, in words."""

from tensorpost_kernels.core.accuracy import Bound, Exact
from tensorpost_kernels.core.declaration import Operator

_SUM = "[the bound of a sum](../bounds.md#the-bound-of-a-sum)"
_CARRIED = f"{_SUM}, [carried through its formula](../bounds.md#normalisations-and-softmax)"
_FEW_ULP = "be within 4 epsilons of the true value, or 1 for a 16-bit float"
_PER_TERM = "one rounding for each of its terms, at the size of their magnitudes added up"
_BETWEEN = (
    "a few roundings of the largest element of `x` for each neighbour, and for each step of the place that is read"
)

_OPERATORS_BY_BOUND = {
    "be exact": "matmul_integer conv_integer",
    f"be within {_SUM} of its terms": "sum reduce_sum reduce_mean",
    f"be within {_SUM} of its products": """
        matmul matmul_grad matmul_with_flatten matmul_with_flatten_grad fc scaled_matmul conv2d conv2d_grad conv3d
        conv3d_grad depthwise_conv2d depthwise_conv2d_grad conv_transpose""",
    f"be within {_CARRIED}": """
        layer_norm layer_norm_grad rms_norm rms_norm_grad add_rms_norm softmax softmax_grad log_softmax
        softmax_with_cross_entropy""",
    "be within the spread of [disturbed runs](../bounds.md#disturbed-runs) of a flash kernel's steps": """
        attention attention_grad""",
    f"be within {_SUM} for each gate, carried from step to step": "rnn gru lstm",
    f"{_FEW_ULP}. The logistic function may be flushed to zero where it is subnormal": "sigmoid silu",
    f"{_FEW_ULP}, plus 8 roundings of `x`": "gelu",
    "be within a few roundings, each at the size of the operands of its step": """
        batch_norm prior_box sgd reduce_mean_grad softmax_with_cross_entropy_grad silu_grad gelu_grad rotary_embedding
        arange random_uniform random_normal""",
    f"be exact for a maximum, and for an average within {_PER_TERM}": "pool2d",
    f"be within {_PER_TERM}": "pool2d_grad avg_pool col2im",
    "be exact, but for one rounding for each update that is added or multiplied": "scatter_elements scatter_nd",
    "be within one rounding for each term, at the size of the largest sum of neighbouring terms": "cumsum",
    "be within one rounding for each factor": "cumprod reduce_prod",
    f'be exact under "nearest", and otherwise within {_BETWEEN}': "resize grid_sample",
    f"be within {_BETWEEN}": "roi_align",
    "be the determinant of a matrix that is off by 8 roundings of its norm for each row": "det",
    "be within `8 * (log2(n) + 1)` roundings of the sum of the magnitudes of its terms": "dft",
    "be exact with float8_e8m0fnu scales alone. Otherwise a scale or a code near a tie may round either way": """
        block_quant""",
    "be exact with narrow scales alone, and otherwise within two roundings": "block_dequant",
    "be exact. Only on a chip that is described as less precise may a value near a tie round the other way": """
        quant quant_per_channel dynamic_quant quantize_linear dynamic_quantize_linear""",
}
_BOUNDS = {name: bound for bound, names in _OPERATORS_BY_BOUND.items() for name in names.split()}
UNNAMED = "be within the bound that a verdict reports for each element"


def bound_in_words(operator: Operator) -> str:
    """It completes "a result must ..."."""
    match operator.accuracy_rule:
        case Exact(any_zero=any_zero):
            return "be exact" + ", though a zero may have either sign" * any_zero
        case Bound(few_ulp=True):
            return _FEW_ULP
    return _BOUNDS.get(operator.name, UNNAMED)
