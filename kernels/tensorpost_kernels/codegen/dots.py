"""Dot products within each 32-bit lane, which x86 does in one instruction: of pairs of int16, or of four bytes."""

from tensorpost_tensors.dtypes import NUMPY, DType

from ..runtime.machine import cpu
from .ir import Value, call, compute, llvm_type
from .vectors import LANES

_PMADDWD = {4: "llvm.x86.sse2.pmadd.wd", 8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}


def regrouped(value: Value, dtype: DType) -> Value:
    """The same bits in lanes of another width."""
    lanes = value.lanes * NUMPY[value.dtype].itemsize // NUMPY[dtype].itemsize
    return Value(dtype, lanes, compute(f"bitcast {value} to {llvm_type(dtype, lanes)}"))


def has_vnni() -> bool:
    return cpu().has("avx512vnni") or (cpu().has("avxvnni") and LANES == 8)


def add_quad_products(unsigned: Value, signed: Value, addend: Value) -> Value:
    """The products of the four bytes of each, plus `addend`, exactly. The sum wraps. It needs VNNI."""
    factors = regrouped(unsigned, "uint8"), regrouped(signed, "int8")
    return addend.like(call(f"llvm.x86.avx512.vpdpbusd.{32 * addend.lanes}", addend.type, addend, *factors))


def add_pair_products(a: Value, b: Value, addend: Value) -> Value:
    """`a.low * b.low + a.high * b.high + addend`, exactly, on whole registers. The sum wraps."""
    if not cpu().is_x86:
        return addend + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16)
    halves = regrouped(a, "int16"), regrouped(b, "int16")
    if has_vnni():
        return addend.like(call(f"llvm.x86.avx512.vpdpwssd.{32 * a.lanes}", addend.type, addend, *halves))
    return addend + addend.like(call(_PMADDWD[a.lanes], addend.type, *halves))
