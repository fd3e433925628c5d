"""Disturbing a NumPy function step by step, for an operator that has no accuracy rule."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tensorpost_tensors.dtypes import Array

from ..core.accuracy import Bound
from ..core.disturbance import Arithmetic
from ..core.terms import of_contraction

_EXACT = frozenset(
    [
        "negative",
        "positive",
        "absolute",
        "fabs",
        "sign",
        "copysign",
        "maximum",
        "minimum",
        "fmax",
        "fmin",
        "clip",
        "floor",
        "ceil",
        "trunc",
        "rint",
        "ldexp",
        "frexp",
        "conjugate",
        "heaviside",
        "nextafter",
        "spacing",
    ]
)
_JUMPING = frozenset(
    [
        "less",
        "less_equal",
        "greater",
        "greater_equal",
        "equal",
        "not_equal",
        "sign",
        "floor",
        "ceil",
        "trunc",
        "rint",
        "heaviside",
        "floor_divide",
        "remainder",
        "fmod",
    ]
)
_ONE_ROUNDING = frozenset(["add", "subtract", "multiply", "square"])
_CONTRACTIONS = (np.dot, np.vdot, np.inner, np.einsum, np.tensordot, np.convolve, np.correlate)


class Traced(np.ndarray):
    """An array whose every result is disturbed by its `arithmetic`, and is traced in turn."""

    arithmetic: Arithmetic

    def __array_finalize__(self, source: Any) -> None:
        self.arithmetic = getattr(source, "arithmetic", None)  # type: ignore[assignment]

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        inputs, options = plain(inputs), plain(options)
        targets = options.get("out")
        if targets is not None:  # an operand may be overwritten
            inputs = tuple(np.copy(each) if isinstance(each, np.ndarray) else each for each in inputs)
        result = getattr(ufunc, method)(*inputs, **options)
        if ufunc.__name__ in _JUMPING and any(map(_is_float, inputs)):
            self.arithmetic.jumped = True
        if _is_float(result) and ufunc.__name__ not in _EXACT:
            disturbed = self._disturbed(ufunc.__name__, method, inputs, options, np.asarray(result, np.float64))
            if targets is None:
                result = disturbed
            else:
                np.copyto(targets[0], disturbed, casting="same_kind")
        return traced(result, self.arithmetic)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        if function not in _CONTRACTIONS:
            return traced(super().__array_function__(function, types, args, kwargs), self.arithmetic)
        args, kwargs = plain(args), plain(kwargs)
        result = function(*args, **kwargs)
        if not _is_float(result) or "out" in kwargs:
            return traced(result, self.arithmetic)
        return traced(self._contracted(function, args, kwargs, np.asarray(result, np.float64)), self.arithmetic)

    def dot(self, other: Any, out: Any = None) -> Any:
        return np.dot(self, other) if out is None else np.dot(self, other, out=out)

    def _contracted(self, function: Callable[..., Any], args: Any, kwargs: Any, result: Array) -> Array:
        def contract(*operands: Array) -> Any:
            changed = iter(operands)
            return function(*(next(changed) if isinstance(each, np.ndarray) else each for each in args), **kwargs)

        arithmetic, operands = self.arithmetic, [each for each in args if isinstance(each, np.ndarray)]
        return arithmetic.stored(
            arithmetic.bounded(result, lambda: arithmetic.summing.bound(of_contraction(contract, operands)))
        )

    def _disturbed(self, name: str, method: str, inputs: Any, options: Mapping[str, Any], result: Array) -> Array:
        arithmetic, first = self.arithmetic, np.asarray(inputs[0], np.float64)
        chip = arithmetic.summing
        if name == "matmul" and min(map(np.ndim, inputs)) >= 2:
            second = np.asarray(inputs[1], np.float64)
            return arithmetic.stored(arithmetic.bounded(result, lambda: chip.bound(chip.matmul(first, second))))
        if name in ("matmul", "vecdot", "matvec", "vecmat"):
            along = {key: options[key] for key in ("axis", "axes", "keepdims") if key in options}
            return self._contracted(getattr(np, name), [np.asarray(each) for each in inputs], along, result)
        if method in ("__call__", "outer") and name in _ONE_ROUNDING:
            return arithmetic.step(result)
        if method in ("__call__", "outer"):
            return arithmetic.function(name, first if method == "__call__" else result, result)
        axis = options.get("axis", 0)
        axes = tuple(range(first.ndim)) if axis is None or not first.ndim else normalize_axis_tuple(axis, first.ndim)
        count = int(np.prod([first.shape[axis] for axis in axes]))

        def bound() -> Bound:
            if (name, method) == ("add", "reduce"):
                rows = np.moveaxis(first, axes, range(-len(axes), 0))
                return chip.sum(rows.reshape(result.size, count))
            sizes = np.add.accumulate(np.abs(first), axes[0]) if (name, method) == ("add", "accumulate") else result
            return Bound(chip.steps(count, sizes))

        return arithmetic.stored(arithmetic.bounded(result, bound))


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f"


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _mapped(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_mapped(change, item) for item in value]
        return getattr(value, "_make", type(value))(items)
    return change(value)


def traced(value: Any, arithmetic: Arithmetic) -> Any:
    """Each array in `value`, as one that is traced."""

    def change(item: Any) -> Any:
        if not (isinstance(item, np.ndarray) or _is_float(item)):
            return item
        view = np.asarray(item).view(Traced)
        view.arithmetic = arithmetic
        return view

    return _mapped(change, value)


def plain(value: Any) -> Any:
    """Each array in `value`, as one that is not."""
    return _mapped(lambda item: item.view(np.ndarray) if isinstance(item, Traced) else item, value)
