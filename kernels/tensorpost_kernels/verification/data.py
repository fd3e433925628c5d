"""The values in test vectors. Each theme aims at one way in which kernels go wrong."""

from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np

from tensorpost_tensors.dims import sizes
from tensorpost_tensors.dtypes import FLOATS, LIMITS, NAMES, NARROW, NUMPY, Array, DType, convert, is_float

from ..core.accuracy import roundoff, smallest_normal
from ..core.binding import each
from ..core.draws import Planned, Sizes
from ..operators.types import wide
from .allowances import flushed

THEMES = (
    "normal", "ties", "nonfinite", "subnormal", "positive", "extremes", "small", "zeros", "large", "constant",
    "masked", "high", "low",
)  # fmt: skip
SPECIAL_THEMES = ("nonfinite", "subnormal", "extremes", "masked")
SAFE_THEMES = ("positive", "fractions", "above-one")
"""One of these keeps most functions within their domains."""
_RANGES = dict(zip(SAFE_THEMES, [(0.5, 1.5), (0.1, 0.9), (1.1, 2)], strict=True))
_OFFSETS = {"high": 100, "low": -200}  # beyond these, float32's exponential overflows or vanishes


def fill(planned: Planned, theme: str, rng: np.random.Generator, earlier: Mapping[str, Any], axis: int = -1) -> Array:
    """An input's values. `axis` is the one along which the operator works."""
    dtype, shape = planned.spec.dtype, sizes(planned.spec.shape)
    # Offsets and masks are for the first float input, since weights have none.
    is_first = not any(is_float(NAMES[each(value)[0].dtype]) for value in earlier.values())
    if theme in ("masked", *_OFFSETS) and (not is_first or dtype in NARROW):
        theme = "normal"
    if callable(planned.values):
        return convert(np.asarray(planned.values(rng, shape, earlier)), dtype)
    kept = rng.random(shape) < 0.5 if planned.values == "often zero" else True
    if not is_float(dtype):
        return convert(np.asarray(_integers(theme, rng, shape, dtype) * kept), dtype)
    if planned.values == "finite" and theme in ("nonfinite", "masked"):
        theme = "normal"
    values = np.where(kept, _floats(theme, rng, shape, dtype), 0)
    if (planned.values == "positive" and theme != "nonfinite") or LIMITS[dtype][0] > 0:
        values = np.abs(values)
    elif theme == "masked":
        values = _masked(values, rng, axis)
    array = convert(np.asarray(values), dtype)
    return array if theme in SPECIAL_THEMES else flushed(array)


def _sprinkled(values: Array, edges: Array, rng: np.random.Generator, count: int) -> Array:
    """`values` with edges at random places, and one of them last, where a kernel's tail loop meets it."""
    flat = np.array(values).reshape(-1)
    if flat.size:
        places = [flat.size - 1, *rng.permutation(flat.size - 1)[: count - 1]]
        flat[places] = np.resize(rng.permutation(edges), len(places))
    return flat.reshape(np.shape(values))


def _with_zeros(values: Array, rng: np.random.Generator) -> Array:
    """A run of zeros over half of the elements."""
    place = np.arange(values.size).reshape(values.shape) - rng.integers(values.size // 2 + 1)
    return np.where((place >= 0) & (place < values.size // 2), 0, values)


def _masked(values: Array, rng: np.random.Generator, axis: int) -> Array:
    """Minus infinity at the start or the end of each row, as padding gives, over most of it or a little. One stays."""
    if not values.size or not -values.ndim <= axis < values.ndim:
        return values
    rows = np.moveaxis(values, axis, -1)
    place, number = np.arange(rows.shape[-1]), np.arange(rows[..., :1].size).reshape(*rows.shape[:-1], 1)
    hidden = np.where(number < 2, len(place) - 1, rng.integers(0, len(place), number.shape))
    return np.moveaxis(np.where(np.where(number % 2, place[::-1], place) < hidden, -np.inf, rows), -1, axis)


def _floats(theme: str, rng: np.random.Generator, shape: Sizes, dtype: DType) -> Array:
    normal = np.asarray(rng.standard_normal(shape))
    match theme:
        case "small":
            return normal / 256
        case "large":
            return normal * 16
        case "high" | "low":
            return normal + _OFFSETS[theme]
        case "positive" | "fractions" | "above-one":
            return np.asarray(rng.uniform(*_RANGES[theme], shape))
        case "constant":
            return np.full(shape, rng.uniform(0.1, 2))
        case "zeros":
            return _with_zeros(normal, rng)
        case "ties":  # equal values, halves, and values halfway between those of each narrower float
            halfway = [start + odd * roundoff(kind) for kind in FLOATS[1:] for odd in (1, 3) for start in (0, 1)]
            return _sprinkled(np.rint(normal * 4) / 2, flushed(np.array(halfway)), rng, normal.size // 8 + 1)
        case "nonfinite":  # few, so that most sums stay finite
            edges = np.array([np.nan, np.inf, -np.inf, -0.0, 0.0])
            return _sprinkled(normal, edges, rng, min(5, normal.size // 2 + 1))
        case "subnormal":
            return np.where(rng.random(shape) < 0.5, rng.uniform(-1, 1, shape) * smallest_normal(dtype), normal)
        case "extremes":
            limits = ml_dtypes.finfo(NUMPY[dtype])  # type: ignore[no-untyped-call]
            edges = np.array([float(limits.max), float(limits.smallest_subnormal), 127.5, 128.5, 65520, 2**31, 2**63])
            spread = np.ldexp(normal / 8, rng.integers(limits.minexp, limits.maxexp, shape))
            return _sprinkled(spread, np.concatenate([edges, -edges]), rng, normal.size // 4 + 1)
    return normal


def _integers(theme: str, rng: np.random.Generator, shape: Sizes, dtype: DType) -> Array:
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in NARROW:
        return np.asarray(rng.integers(*LIMITS[dtype], shape, endpoint=True))
    limits = np.iinfo(NUMPY[dtype])
    if theme in SPECIAL_THEMES:
        edges = np.array([limits.min, limits.max, limits.max - 1, 0], NUMPY[dtype])
        return _sprinkled(rng.integers(limits.min, limits.max, shape, NUMPY[dtype], endpoint=True), edges, rng, 4)
    reach = 2 if theme in ("ties", "small") else 100
    values = np.asarray(rng.integers(1 if theme in SAFE_THEMES else max(-reach, limits.min), reach + 1, shape))
    return _with_zeros(values, rng) if theme == "zeros" else values


def is_special(array: Array) -> bool:
    """Whether it holds NaN, an infinity or a subnormal number."""
    return NAMES[array.dtype] in FLOATS and not (np.isfinite(wide(array)) & (flushed(array) == array)).all()


def without_infinities(array: Array) -> Array:
    """With the large negative number that serves as a mask where minus infinity may not."""
    return np.where(array == -np.inf, np.asarray(-1e4, array.dtype), array) if NAMES[array.dtype] in FLOATS else array
