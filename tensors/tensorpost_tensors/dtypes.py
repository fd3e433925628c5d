"""The table of dtypes, from which every group and outside code derives, and the one way to convert between them."""

from typing import Any, Literal, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from .errors import InvalidRequest, quote
from .names import fold, nearest
from .rounding import RoundMode, e8m0_codes, float32_rounded_to_odd, truncated

Array = NDArray[Any]
DType = Literal[
    "float64", "float32", "float16", "bfloat16",
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "bool",
    "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn",
    "int4", "uint4",
]  # fmt: skip


class Traits(NamedTuple):
    """One row of the table. An outside code is None where that format has none for the dtype."""

    name: DType
    kind: Literal["float", "int", "uint", "bool"]
    bits: int
    onnx: int
    safetensors: str | None
    inference: str | None  # the Open Inference Protocol's name
    spellings: str = ""

    @property
    def numpy(self) -> np.dtype[Any]:
        """NumPy gives every value whole bytes, so a 4-bit one takes a byte in memory."""
        return np.dtype(getattr(ml_dtypes, self.name, self.name))

    @property
    def narrow(self) -> bool:
        """Whether it is only for storing values. Casts, moves and quantised operators take it, and nothing else."""
        return self.bits < (16 if self.kind == "float" else 8)

    @property
    def working(self) -> DType:
        return "float64" if self.name == "float64" else "float32"

    @property
    def limits(self) -> tuple[Any, Any]:
        """The lowest and the largest finite value, as Python numbers."""
        if self.kind == "float":
            info = ml_dtypes.finfo(self.numpy)  # type: ignore[no-untyped-call]
            return float(info.min), float(info.max)
        count = 2 if self.kind == "bool" else 2**self.bits
        return (-count // 2, count // 2 - 1) if self.kind == "int" else (0, count - 1)


TABLE: dict[DType, Traits] = {row.name: row for row in [
    Traits("float64",         "float", 64, 11, "F64",         "FP64",   "double"),
    Traits("float32",         "float", 32,  1, "F32",         "FP32",   "float single"),
    Traits("float16",         "float", 16, 10, "F16",         "FP16",   "half"),
    Traits("bfloat16",        "float", 16, 16, "BF16",        "BF16"),
    Traits("int8",            "int",    8,  3, "I8",          "INT8",   "s8 int8_t"),
    Traits("int16",           "int",   16,  5, "I16",         "INT16",  "s16 int16_t short"),
    Traits("int32",           "int",   32,  6, "I32",         "INT32",  "s32 int32_t"),
    Traits("int64",           "int",   64,  7, "I64",         "INT64",  "s64 int64_t long"),
    Traits("uint8",           "uint",   8,  2, "U8",          "UINT8",  "uint8_t"),
    Traits("uint16",          "uint",  16,  4, "U16",         "UINT16", "uint16_t"),
    Traits("uint32",          "uint",  32, 12, "U32",         "UINT32", "uint32_t"),
    Traits("uint64",          "uint",  64, 13, "U64",         "UINT64", "uint64_t"),
    Traits("bool",            "bool",   8,  9, "BOOL",        "BOOL",   "boolean"),
    Traits("float8_e4m3fn",   "float",  8, 17, "F8_E4M3",     None,     "e4m3 e4m3fn fp8_e4m3 fp8_e4m3fn"),
    Traits("float8_e5m2",     "float",  8, 19, "F8_E5M2",     None,     "e5m2 fp8_e5m2"),
    Traits("float8_e4m3fnuz", "float",  8, 18, "F8_E4M3FNUZ", None,     "e4m3fnuz fp8_e4m3fnuz"),
    Traits("float8_e5m2fnuz", "float",  8, 20, "F8_E5M2FNUZ", None,     "e5m2fnuz fp8_e5m2fnuz"),
    Traits("float8_e8m0fnu",  "float",  8, 24, "F8_E8M0",     None,     "e8m0 ue8m0 fp8_e8m0 float8_e8m0"),
    Traits("float4_e2m1fn",   "float",  4, 23, "F4",          None,     "e2m1 fp4 fp4_e2m1 float4_e2m1"),
    Traits("int4",            "int",    4, 22, None,          None,     "s4"),
    Traits("uint4",           "uint",   4, 21, None,          None),
]}  # fmt: skip


def _group(*kinds: str, narrow: bool) -> tuple[DType, ...]:
    return tuple(name for name, row in TABLE.items() if row.kind in kinds and row.narrow == narrow)


FLOATS, INTEGERS = _group("float", narrow=False), _group("int", "uint", narrow=False)
HALVES = tuple(name for name in FLOATS if TABLE[name].bits == 16)
ALL: tuple[DType, ...] = (*FLOATS, *INTEGERS, "bool")
"""What "any dtype" means. It has no narrow one, so that no operator, kernel or plugin meets those unasked."""
NARROW_FLOATS, NARROW_INTEGERS = _group("float", narrow=True), _group("int", "uint", narrow=True)
NARROW = NARROW_FLOATS + NARROW_INTEGERS
EVERY = ALL + NARROW
PACKED = frozenset(name for name, row in TABLE.items() if row.bits == 4)
"""These travel two to a byte."""

NUMPY: dict[DType, np.dtype[Any]] = {name: row.numpy for name, row in TABLE.items()}
NAMES: dict[np.dtype[Any], DType] = {dtype: name for name, dtype in NUMPY.items()}
LIMITS: dict[DType, tuple[Any, Any]] = {name: row.limits for name, row in TABLE.items()}

_WIDER = {name: {"float": np.float32, "int": np.int8, "uint": np.uint8}[TABLE[name].kind] for name in HALVES + NARROW}
_CONVERTED_AT_ONCE = 32_768  # so that the steps in between stay small, and in the cache
_SPELLINGS: dict[str, DType] = {
    fold(spelling): name
    for name, row in TABLE.items()
    for spelling in (name, row.safetensors, row.inference, *row.spellings.split())
    if spelling and spelling != "F4"  # to NumPy, that is float32
}
_SCALAR_TYPES: dict[type, DType] = {
    kind: NAMES[np.dtype(kind)]
    for kind in (*np.sctypeDict.values(), *(dtype.type for dtype in NAMES))
    if np.dtype(kind) in NAMES
}


def find_dtype(value: object) -> DType | None:
    """The dtype that a usual spelling, a dtype of NumPy or PyTorch, or a NumPy scalar type stands for, if any."""
    if isinstance(value, str) or type(value).__module__ == "torch":
        return _SPELLINGS.get(text := str(value)) or _SPELLINGS.get(fold(text.strip()).removeprefix("torch"))
    kind = value.type if isinstance(value, np.dtype) else value
    return _SCALAR_TYPES.get(kind) if isinstance(kind, type) else None


def read_dtype(value: object, field: str) -> DType:
    """As `find_dtype`, but anything else is an error."""
    if (dtype := find_dtype(value)) is None:
        hint = f"Did you mean {close!r}? " if (close := nearest(value, EVERY)) else ""
        detail = f"unknown dtype {quote(value)}. {hint}The supported ones are: {', '.join(EVERY)}."
        raise InvalidRequest(detail, field, code="invalid_dtype")
    return dtype


def working(dtype: DType) -> DType:
    """The float type in which arithmetic on `dtype` is done."""
    return TABLE[dtype].working


def is_float(dtype: DType) -> bool:
    """Whether it is a float of any width, narrow ones included."""
    return TABLE[dtype].kind == "float"


def packed_bytes(dtype: DType, count: int) -> int:
    """The bytes that `count` values take on the wire and in files."""
    return (count * TABLE[dtype].bits + 7) // 8


def widen(array: Array) -> Array:
    """The same values in a dtype that has arithmetic: float32 for shorter floats, and 8 bits for 4-bit integers."""
    wider = _WIDER.get(NAMES[array.dtype])
    return array.astype(wider) if wider else array


def convert(array: Array, dtype: DType, *, saturate: bool = True, round_mode: RoundMode = "up") -> Array:
    """`array` as `dtype`, by the rules of the `cast` operator. It is not copied if it has that dtype already."""
    if NAMES[array.dtype] == dtype:
        return array
    is_one_step = dtype in ("float64", "float32") or (dtype in HALVES and array.dtype == np.float32)
    if array.size > _CONVERTED_AT_ONCE and not is_one_step:
        flat, result = array.reshape(-1), np.empty(array.size, NUMPY[dtype])
        for start in range(0, flat.size, _CONVERTED_AT_ONCE):
            part = slice(start, start + _CONVERTED_AT_ONCE)
            result[part] = convert(flat[part], dtype, saturate=saturate, round_mode=round_mode)
        return result.reshape(array.shape)
    with np.errstate(all="ignore"):
        array, target = widen(array), NUMPY[dtype]
        if array.dtype.kind == "f" and TABLE[dtype].kind in ("int", "uint"):
            whole = truncated(array, NUMPY["int8"] if dtype in PACKED else target, *LIMITS[dtype])
            return whole.astype(target, copy=False)
        if dtype == "float8_e8m0fnu":
            return e8m0_codes(array, saturate, round_mode).view(target)
        if dtype == "bfloat16" or dtype in NARROW_FLOATS:
            array = float32_rounded_to_odd(array)  # ml_dtypes goes through float32, and would round twice
        if dtype == "float4_e2m1fn":
            array = np.where(np.isnan(array), np.float32(-0.0), np.clip(array, *LIMITS[dtype]))
        elif dtype in NARROW_FLOATS and saturate:
            array = np.asarray(np.clip(array, *LIMITS[dtype]))
        return array.astype(target, copy=False)
