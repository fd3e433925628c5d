"""Values, variables and control flow. Using one writes LLVM IR into the function that is being traced.

Python's own loops and conditions run while tracing, so they unroll and specialise. `loop` and `when` run in the kernel.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count

from tensorpost_tensors.dtypes import HALVES, NUMPY, DType


@dataclass
class Function:
    declarations: dict[str, None] = field(default_factory=dict)
    variables: list[str] = field(default_factory=list)
    body: list[str] = field(default_factory=list)
    numbers: Iterator[int] = field(default_factory=count)


_tracing: ContextVar[Function] = ContextVar("tracing")


def trace(parameters: str, write_body: Callable[[], None]) -> str:
    """A module with the one function `@entry`."""
    function = Function()
    token = _tracing.set(function)
    try:
        write_body()
    finally:
        _tracing.reset(token)
    head = f"define void @entry({parameters}) nounwind {{"
    return "\n".join(
        [*function.declarations, head, *function.variables, *function.body, "ret void", "}", "!0 = !{i32 1}"]
    )


def do(instruction: str) -> None:
    _tracing.get().body.append(instruction)


def compute(instruction: str) -> str:
    """Write an instruction that has a result, and return the result's name."""
    name = f"%v{next(_tracing.get().numbers)}"
    do(f"{name} = {instruction}")
    return name


def call(function: str, returns: str, *arguments: object) -> str:
    """Call an intrinsic or a C function. Each argument prints as its type and its name."""
    types = ", ".join(
        argument.type if isinstance(argument, Value) else str(argument).split()[0] for argument in arguments
    )
    _tracing.get().declarations[f"declare {returns} @{function}({types})"] = None
    instruction = f"call {returns} @{function}({', '.join(map(str, arguments))})"
    if returns != "void":
        return compute(instruction)
    do(instruction)
    return ""


def llvm_type(dtype: DType, lanes: int = 1) -> str:
    """16-bit floats are carried as their bits, and have no arithmetic until they are widened."""
    scalar = {"float64": "double", "float32": "float", "bool": "i1"}.get(dtype) or f"i{8 * NUMPY[dtype].itemsize}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def _binary(for_float: str, signed: str, unsigned: str = "", *, swap: bool = False) -> Callable[..., "Value"]:
    def method(self: "Value", other: "Operand") -> "Value":
        a, b = alike(other, self) if swap else alike(self, other)
        assert a.dtype not in HALVES
        opcode = for_float if a.is_float else signed if a.is_signed else unsigned or signed
        return Value("bool" if "cmp" in opcode else a.dtype, a.lanes, compute(f"{opcode} {a}, {b.name}"))

    return method


@dataclass(frozen=True, eq=False)
class Value:
    """A number, or a vector of `lanes` of them. Float operators are single IEEE operations, never contracted."""

    dtype: DType
    lanes: int
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("this value exists only when the kernel runs: use `when` or `select`")

    @property
    def type(self) -> str:
        return llvm_type(self.dtype, self.lanes)

    @property
    def suffix(self) -> str:
        """The type as an intrinsic's name spells it."""
        scalar = llvm_type(self.dtype).replace("double", "f64").replace("float", "f32")
        return scalar if self.lanes == 1 else f"v{self.lanes}{scalar}"

    @property
    def is_float(self) -> bool:
        return self.dtype in ("float32", "float64")

    @property
    def is_signed(self) -> bool:
        return self.dtype.startswith("int")

    __add__ = __radd__ = _binary("fadd", "add")
    __mul__ = __rmul__ = _binary("fmul", "mul")
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _binary("fdiv", ""), _binary("fdiv", "", swap=True)
    __floordiv__, __mod__ = _binary("", "udiv"), _binary("", "urem")  # of sizes and indices, which are never negative
    __and__, __or__, __xor__ = _binary("", "and"), _binary("", "or"), _binary("", "xor")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "ashr", "lshr")
    __lt__, __le__ = _binary("fcmp olt", "icmp slt", "icmp ult"), _binary("fcmp ole", "icmp sle", "icmp ule")
    __gt__, __ge__ = _binary("fcmp ogt", "icmp sgt", "icmp ugt"), _binary("fcmp oge", "icmp sge", "icmp uge")
    equals, differs = _binary("fcmp oeq", "icmp eq"), _binary("fcmp une", "icmp ne")

    def __neg__(self) -> "Value":
        return self.like(compute(f"fneg {self}")) if self.is_float else 0 - self

    def __invert__(self) -> "Value":
        return self ^ -1

    def __abs__(self) -> "Value":
        return intrinsic("fabs", self)

    def is_nan(self) -> "Value":
        return self.differs(self)

    def like(self, name: str) -> "Value":
        return Value(self.dtype, self.lanes, name)

    def changed(self, opcode: str, dtype: DType) -> "Value":
        """The result of one of LLVM's conversion instructions."""
        return Value(dtype, self.lanes, compute(f"{opcode} {self} to {llvm_type(dtype, self.lanes)}"))

    def view(self, dtype: DType) -> "Value":
        """The same bits as another dtype."""
        return self.changed("bitcast", dtype)

    def spread(self, lanes: int) -> "Value":
        """A number in every lane. A vector stays as it is."""
        if self.lanes == lanes:
            return self
        vector = llvm_type(self.dtype, lanes)
        first = Value(self.dtype, lanes, compute(f"insertelement {vector} poison, {self}, i32 0"))
        return shuffle(first, first, [0] * lanes)

    def lane(self, index: int) -> "Value":
        return self if self.lanes == 1 else Value(self.dtype, 1, compute(f"extractelement {self}, i32 {index}"))


Operand = Value | float
Index = Value | int


def constant(number: float, dtype: DType = "int64", lanes: int = 1) -> Value:
    if dtype in ("float32", "float64"):
        text = "0x" + struct.pack(">d", NUMPY[dtype].type(number)).hex()
    else:
        assert dtype not in HALVES or number == 0
        bits = 1 if dtype == "bool" else 8 * NUMPY[dtype].itemsize
        text = str(int(number) % 2**bits)
    return Value(dtype, lanes, text if lanes == 1 else f"splat ({llvm_type(dtype)} {text})")


def alike(*operands: Operand) -> list[Value]:
    """The operands in one type: Python numbers take the dtype of the values, and single numbers fill all lanes."""
    values = [operand for operand in operands if isinstance(operand, Value)] or [constant(0)]
    dtype, lanes = values[0].dtype, max(value.lanes for value in values)
    assert all(value.dtype == dtype for value in values), [value.dtype for value in values]
    return [each.spread(lanes) if isinstance(each, Value) else constant(each, dtype, lanes) for each in operands]


def intrinsic(name: str, *operands: Operand) -> Value:
    """An intrinsic whose operands and result have one type."""
    values = alike(*operands)
    return values[0].like(call(f"llvm.{name}.{values[0].suffix}", values[0].type, *values))


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    a, b = (value.spread(max(value.lanes, condition.lanes)) for value in alike(if_true, if_false))
    return a.like(compute(f"select {condition}, {a}, {b}"))


def smaller(a: Operand, b: Operand) -> Value:
    """The smaller, or `b` if either is NaN, which is one instruction."""
    a, b = alike(a, b)
    return select(a < b, a, b)


def larger(a: Operand, b: Operand) -> Value:
    """The larger, or `b` if either is NaN."""
    a, b = alike(a, b)
    return select(a > b, a, b)


def multiply_add(a: Operand, b: Operand, addend: Operand) -> Value:
    """`a * b + addend`, fused if the processor can. Only for results whose bits are not fixed."""
    return intrinsic("fmuladd", a, b, addend)


def shuffle(first: Value, second: Value, picks: Sequence[int]) -> Value:
    """The lanes `picks` of two vectors laid end to end."""
    order = ", ".join(f"i32 {pick}" for pick in picks)
    return Value(first.dtype, len(picks), compute(f"shufflevector {first}, {second}, <{len(picks)} x i32> <{order}>"))


def stack_slot(llvm: str) -> str:
    function = _tracing.get()
    name = f"%v{next(function.numbers)}"
    function.variables.append(f"{name} = alloca {llvm}")
    return name


class Variable:
    """A value that changes as the kernel runs. LLVM keeps it in a register."""

    def __init__(self, initial: Operand) -> None:
        [self._model] = alike(initial)
        self._slot = stack_slot(self._model.type)
        self.value = self._model

    @property
    def value(self) -> Value:
        return self._model.like(compute(f"load {self._model.type}, ptr {self._slot}"))

    @value.setter
    def value(self, new: Operand) -> None:
        do(f"store {alike(new, self._model)[0]}, ptr {self._slot}")


def _label() -> str:
    return f"b{next(_tracing.get().numbers)}"


@contextmanager
def when(condition: Value) -> Iterator[None]:
    then, after = _label(), _label()
    do(f"br {condition}, label %{then}, label %{after}\n{then}:")
    yield
    do(f"br label %{after}\n{after}:")


@contextmanager
def repeat_while(condition: Callable[[], Value]) -> Iterator[None]:
    test, body, after = _label(), _label(), _label()
    do(f"br label %{test}\n{test}:")
    do(f"br {condition()}, label %{body}, label %{after}\n{body}:")
    yield
    do(f"br label %{test}\n{after}:")


def loop(start: Index, stop: Index | None = None, step: Index = 1) -> Iterator[Value]:
    """As `range` with a positive step, but run by the kernel: the body is traced once."""
    end = start if stop is None else stop
    counter = Variable(0 if stop is None else start)
    with repeat_while(lambda: counter.value < end):
        index = counter.value
        yield index
        counter.value = index.like(compute(f"add nsw {index}, {alike(step, index)[0].name}"))


def pieces(start: Index, stop: Index, size: Index) -> Iterator[tuple[Value, Value]]:
    """The start and the length of each piece of a range. All but the last are `size` long."""
    for first in loop(start, stop, size):
        yield first, smaller(stop - first, size)


def unravel(flat: Value, extents: Sequence[Index]) -> list[Value]:
    """The indices of a position in C order. The first axis takes what is left, so its extent is not among `extents`."""
    indices = []
    for extent in reversed(extents):
        indices.append(flat % extent)
        flat = flat // extent
    return [flat, *reversed(indices)]
