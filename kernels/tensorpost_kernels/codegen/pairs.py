"""Pairs of int16, each carried in one int32 lane. x86 multiplies and adds two such pairs in one instruction."""

from tensorpost_tensors.dtypes import NUMPY, DType

from ..runtime.machine import cpu
from .ir import Value, call, compute, llvm_type

_PMADDWD = {4: "llvm.x86.sse2.pmadd.wd", 8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}


def regrouped(value: Value, dtype: DType) -> Value:
    """The same bits in lanes of another width."""
    lanes = value.lanes * NUMPY[value.dtype].itemsize // NUMPY[dtype].itemsize
    return Value(dtype, lanes, compute(f"bitcast {value} to {llvm_type(dtype, lanes)}"))


def add_pair_products(a: Value, b: Value, addend: Value) -> Value:
    """`a.low * b.low + a.high * b.high + addend`, exactly, on whole registers. The sum wraps."""
    if not cpu().is_x86:
        return addend + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16)
    halves = regrouped(a, "int16"), regrouped(b, "int16")
    if cpu().has("avx512vnni") or (cpu().has("avxvnni") and a.lanes < 16):
        return addend.like(call(f"llvm.x86.avx512.vpdpwssd.{32 * a.lanes}", addend.type, addend, *halves))
    return addend + addend.like(call(_PMADDWD[a.lanes], addend.type, *halves))
