"""Every operator, by any of its names."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

from tensorpost_tensors.errors import NotFound, quote
from tensorpost_tensors.names import fold, suggest

from .declaration import Operator

OPERATORS: dict[str, Operator] = {}
"""By name. A built-in one whose name a plugin has taken is not among them."""
BUILT_IN: dict[str, Operator] = {}
"""By name, whatever plugins there are."""

_PREFIX = "tensorpost."
# No plugin can have had these names. Any other may be that of a plugin which is older than the built-in operator.
_RESERVED = frozenset(
    """
    add batch_norm cast concat conv2d conv2d_grad conv3d conv3d_grad cos depthwise_conv2d depthwise_conv2d_grad
    dequant_per_channel dynamic_quant equal exp fc flatten flatten2 flatten2_grad flatten_grad gather gelu
    greater layer_norm less log logical_and logical_not logical_or matmul matmul_with_flatten
    matmul_with_flatten_grad maximum minimum mul muls neg pad2d pad3d pool2d pool2d_grad prior_box quant
    quant_per_channel realdiv reduce_max reduce_mean reduce_mean_grad reduce_min reduce_sum reduce_sum_grad relu
    relu_grad reorder reshape reshape2 reshape2_grad reshape_grad rms_norm select_v2 sgd sigmoid silu sin slice
    slice_grad softmax softmax_with_cross_entropy softmax_with_cross_entropy_grad split sqrt squeeze squeeze2
    squeeze2_grad squeeze_grad sub sum tanh transfer_dtype transpose
    """.split()  # noqa: SIM905
)
_NAMES_ELSEWHERE = {
    **dict.fromkeys(["embedding", "take", "index_select"], "gather"),
    **dict.fromkeys(["div", "divide", "true_divide"], "realdiv"),
    **dict.fromkeys(["linear", "dense"], "fc"),
    **dict.fromkeys(["gemm", "mm", "bmm", "dot"], "matmul"),
    **dict.fromkeys(["scaled_dot_product_attention", "sdpa", "flash_attention"], "attention"),
    **dict.fromkeys(["cat", "concatenate"], "concat"),
    **dict.fromkeys(["max_pool2d", "avg_pool2d"], "pool2d"),
    **dict.fromkeys(["sort", "argsort"], "top_k"),
    "where": "select_v2",
    "subtract": "sub",
    "multiply": "mul",
    "negative": "neg",
    "permute": "transpose",
    "swish": "silu",
    "rope": "rotary_embedding",
    "range": "arange",
    "mean": "reduce_mean",
    "astype": "cast",
}
_by_spelling: dict[str, Operator] = {}


def operator(**options: Any) -> Callable[[Callable[..., Any]], Operator]:
    """Declare and register the operator that the decorated function defines. `options` are those of `Operator`."""

    def declare(reference: Callable[..., Any]) -> Operator:
        declared = Operator(reference, **options)
        is_built_in = reference.__module__.startswith("tensorpost_kernels.")
        spellings = [fold(name) for name in (declared.name, *declared.aliases)]
        for holder in filter(None, map(_by_spelling.get, spellings)):
            if is_built_in or not _gives_way(holder):
                raise ValueError(f"{declared.name!r} has a name of the operator {holder.name!r}")
        for name in [name for name in OPERATORS if fold(name) in spellings]:
            del OPERATORS[name]
        if is_built_in:
            BUILT_IN[declared.name] = declared
            spellings.append(fold(_PREFIX + declared.name))
        _by_spelling.update(dict.fromkeys(spellings, declared))
        OPERATORS[declared.name] = declared
        return declared

    return declare


def _gives_way(holder: Operator) -> bool:
    return BUILT_IN.get(holder.name) is holder and holder.name not in _RESERVED


def lasting_name(named: Operator) -> str:
    """A name that means this operator whichever plugins are installed later, as a stored program needs."""
    return _PREFIX + named.name if _gives_way(named) else named.name


def find_operator(name: object) -> Operator:
    """The operator with this name or alias, in any spelling. `tensorpost.NAME` is always the built-in one."""
    if isinstance(name, Operator):
        return name
    if isinstance(name, str) and (found := OPERATORS.get(name) or _by_spelling.get(fold(name))):
        return found
    known = [spelling for each in OPERATORS.values() for spelling in (each.name, *each.aliases)]
    hint = suggest(name, known, usual=_NAMES_ELSEWHERE) or "GET /v1/ops lists them."
    raise NotFound(f"unknown operator {quote(name)}. {hint}", code="unknown_operator")


def import_all(package: str) -> None:
    """Import every module under a package, each of which registers what it declares."""
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)
