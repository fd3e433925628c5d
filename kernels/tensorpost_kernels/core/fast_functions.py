"""What a GPU's fast functions lose beyond accurate ones, for `functions: approximate`.

The figures are those of NVIDIA's CUDA programming guide for `__expf`, `__logf`, `__sinf`, `__tanhf` and `__fdividef`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorpost_tensors.dtypes import Array

from .floats import finite

_ULP = 2.0**-23  # the most that one is, as a share of the value
_ABSOLUTE = 2.0**-21
_TANH = 2.0**-11
_FLUSHED = 2.0**-126  # the instructions take subnormal numbers for zero

Loss = Callable[[Array, Array], Any]
"""Takes the absolute values of the first argument and of the result."""


def _exponential(x: Array, out: Array) -> Any:
    return (4 + 1.173 * x) * _ULP * out + _FLUSHED * np.maximum(x, 1)


def _logarithm(x: Array, out: Array) -> Any:
    return _ABSOLUTE + 3 * _ULP * out


def _periodic(x: Array, out: Array) -> Any:
    return _ABSOLUTE + 2 * _ULP * x  # the argument is first multiplied by 1 / (2 pi)


def _instruction(x: Array, out: Array) -> Any:
    return 2 * _ULP * out + _FLUSHED


def _by_logistic(x: Array, out: Array) -> Any:
    return _exponential(x, out) + _ABSOLUTE * x


def _power(x: Array, out: Array) -> Any:
    return (8 + 4 * np.abs(np.log(out))) * _ULP * out + _FLUSHED


_LOSSES: dict[str, Loss] = {
    **dict.fromkeys(["exp", "exp2", "sigmoid", "silu"], _exponential),
    **dict.fromkeys(["log", "log2", "log10", "log1p"], _logarithm),
    **dict.fromkeys(["sin", "cos"], _periodic),
    **dict.fromkeys(["sqrt", "rsqrt", "reciprocal", "realdiv", "div", "divide"], _instruction),
    **dict.fromkeys(["pow", "power"], _power),
    **dict.fromkeys(["expm1", "sinh", "cosh", "elu", "selu", "celu", "softplus", "mish", "erf"], lambda x, out: (
        _by_logistic(x, out) + _ABSOLUTE
    )),
    "tan": lambda x, out: 2 * _periodic(x, out) * (1 + out * out),
    # It may be the instruction, or 2 * sigmoid(2 x) - 1, whose error is absolute.
    "tanh": lambda x, out: _TANH * out + _ABSOLUTE,
}  # fmt: skip


def fast_loss(name: str, arguments: Sequence[Array], result: Array, attrs: Any) -> Array | None:
    """The loss of each element of `result`, if the function with this name has a fast form."""
    if name in ("gelu", "gelu_grad", "silu_grad"):
        # These are a function that tanh or exp gives, times factors that grow with x.
        x, unit = np.abs(arguments[0]), _TANH / 2 if attrs.get("approximate") else _ABSOLUTE
        return finite(unit * (x if name == "gelu" else (1 + x) ** 3 * np.abs(arguments[1])))
    return finite(_LOSSES[name](np.abs(arguments[0]), np.abs(result))) if name in _LOSSES else None
