"""Tensors written as bare numbers and nested lists."""

import math
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from .dims import MAX_RANK, Spec
from .dtypes import FLOATS, HALVES, LIMITS, NARROW_FLOATS, NUMPY, Array, DType, convert, widen
from .errors import InvalidRequest, quote

# What bare values become when nothing else decides, narrowest first.
BARE_DTYPES: tuple[DType, ...] = ("bool", "int64", "float32")

_E2M1_OVERFLOW = 7  # halfway from its largest value to the next that it would have
_NON_FINITE = {"nan": math.nan, "infinity": math.inf, "inf": math.inf, "-infinity": -math.inf, "-inf": -math.inf}


@dataclass(frozen=True, slots=True)
class Bare:
    """Numbers that have no dtype yet. `written_as` is the narrowest of `BARE_DTYPES` that fits how they look."""

    values: list[Any]
    shape: tuple[int, ...]
    written_as: DType

    @property
    def spec(self) -> Spec:
        return Spec(self.written_as, self.shape)

    @property
    def beyond(self) -> tuple[DType, ...]:
        """The `halves_beyond` these numbers. Usual ones need no array to tell."""
        magnitudes = [abs(value) for value in self.values if value]
        if not magnitudes or (min(magnitudes) >= 2.0**-24 and max(magnitudes) <= LIMITS["float16"][1]):
            return ()
        return halves_beyond(_floats(magnitudes, "float64"))

    def to_array(self, dtype: DType, field: str) -> Array:
        """Floats round once, to nearest. A value that an integer or a narrow float cannot hold is an error."""
        if dtype in NARROW_FLOATS:
            return self._narrow_floats(dtype, field).reshape(self.shape)
        flat = _floats(self.values, dtype) if dtype in FLOATS else self._integers(dtype, field)
        return flat.reshape(self.shape)

    def _narrow_floats(self, dtype: DType, field: str) -> Array:
        exact = _floats(self.values, "float64")
        narrow = convert(exact, dtype, saturate=False, round_mode="nearest")
        # These types have no infinity to overflow to, or no NaN either, so the loss would not show.
        held = np.abs(exact) < _E2M1_OVERFLOW if dtype == "float4_e2m1fn" else np.isnan(narrow) == np.isnan(exact)
        if not held.all():
            index, (low, high) = int(held.argmin()), LIMITS[dtype]
            detail = f"{dtype} holds numbers from {low:g} to {high:g}, but element {index} is {exact[index]:g}."
            raise InvalidRequest(f"{detail} Send it as float32, and cast it to saturate.", field, code="invalid_data")
        return narrow

    def _integers(self, dtype: DType, field: str) -> Array:
        values = self.values
        low, high = LIMITS[dtype]
        if self.written_as == "float32" or (values and not low <= min(values) <= max(values) <= high):
            for index, value in enumerate(values):
                if not low <= value <= high or value != int(value):
                    raise InvalidRequest(
                        f"{dtype} holds whole numbers from {low} to {high}, but element {index} is {quote(value)}. "
                        "Give the tensor a dtype that holds it.",
                        field,
                        code="invalid_data",
                    )
            values = [int(value) for value in values]
        return np.array(values, NUMPY[dtype])


def halves_beyond(numbers: Array) -> tuple[DType, ...]:
    """The 16-bit floats that would turn one of these numbers into infinity or zero, as float32 does not."""

    def kept(part: Array, dtype: DType) -> Array:
        rounded = widen(convert(part, dtype))
        return np.asarray(np.isfinite(rounded) & (rounded != 0))

    parts = np.array_split(numbers.reshape(-1), 1 + numbers.size // 2**18)  # so that many numbers take little memory
    return tuple(dtype for dtype in HALVES if any((kept(part, "float32") & ~kept(part, dtype)).any() for part in parts))


def read_bare(value: object, field: str) -> Bare:
    """A number, or lists of them nested to any depth."""
    values: list[Any] = [value]
    shape: list[int] = []
    while (kinds := set(map(type, values))) & {list, tuple, range}:
        if not kinds <= {list, tuple, range} or len(set(map(len, values))) > 1:
            detail = f"the lists at depth {len(shape)} differ in length or are mixed with numbers. Make them alike."
            raise InvalidRequest(detail, field, code="invalid_data")
        if len(shape) == MAX_RANK:
            raise InvalidRequest(f"lists may nest at most {MAX_RANK} deep.", field, code="invalid_shape")
        shape.append(len(values[0]))
        values = list(chain.from_iterable(values))
    if not kinds <= {bool, int, float}:
        values = [read_number(item, field) for item in values]
        kinds = set(map(type, values))
    return Bare(values, tuple(shape), "float32" if float in kinds else "int64" if int in kinds else "bool")


def read_number(value: object, field: str) -> bool | int | float:
    """One number: of Python, of NumPy, or the text for a value that JSON cannot write."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | float):
        return value
    if isinstance(value, str) and (number := _NON_FINITE.get(value.lower().removeprefix("+"))) is not None:
        return number
    if value is None:
        hint = ' JavaScript writes null for NaN and infinity: send "NaN", "Infinity" or "-Infinity".'
    else:
        hint = " Write numbers without quotes." if isinstance(value, str) else ""
    raise InvalidRequest(f"expected a number, but got {quote(value)}.{hint}", field, code="invalid_data")


def round_number(value: float, dtype: DType) -> Array:
    """A number as a 0-d array of a float dtype, rounded once."""
    return _floats([value], dtype).reshape(())


def _floats(values: list[Any], dtype: DType) -> Array:
    try:
        wide = np.array(values, np.float64)
        exact = dtype == "float64" or not (np.abs(wide) >= 2.0**53).any()
    except OverflowError:
        exact = False
    if not exact:
        wide = np.array([_to_float64(value, sticky=dtype != "float64") for value in values], np.float64)
    return convert(wide, dtype)


def _to_float64(value: float, *, sticky: bool) -> float:
    """With `sticky`, a long integer's lost bits make its last bit odd, so that the next rounding is the only one."""
    if not isinstance(value, int):
        return value
    magnitude = abs(value)
    if sticky and (lost := magnitude.bit_length() - 53) > 0:
        magnitude = (magnitude >> lost | (magnitude % (1 << lost) != 0)) << lost
    rounded = float(magnitude) if magnitude < 2**1024 - 2**970 else math.inf
    return -rounded if value < 0 else rounded
