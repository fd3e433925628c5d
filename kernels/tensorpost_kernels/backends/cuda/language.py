"""What the tracer lacks for a card: threads, aligned memory, folds across threads, and a way to launch."""

import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tensorpost_kernels.codegen import ir
from tensorpost_kernels.codegen.casts import cast, widen
from tensorpost_kernels.codegen.ir import Index, Value, alike, call, compute, do, llvm_type, when
from tensorpost_kernels.codegen.target import tracing_for
from tensorpost_tensors.dtypes import NUMPY, DType

from .card import THREADS, WARP
from .recording import Recording, Step, Tensor

VECTOR_BYTES = 16
_GLOBAL, _SHARED = 1, 3

Combine = Callable[[Value, Value], Value]


@dataclass(frozen=True, eq=False)
class Memory:
    """A kernel's view of a tensor. An access is at most `VECTOR_BYTES` wide, and must be aligned to its own width."""

    dtype: DType
    space: int
    name: str

    def _place(self, index: Index, lanes: int) -> str:
        pointer, itemsize = f"ptr addrspace({self.space})", NUMPY[self.dtype].itemsize
        address = compute(f"getelementptr [{itemsize} x i8], {pointer} {self.name}, {alike(index)[0]}")
        return f"{pointer} {address}, align {lanes * itemsize}"

    @property
    def _stored(self) -> DType:
        return "uint8" if self.dtype == "bool" else self.dtype

    def load(self, index: Index, lanes: int = 1) -> Value:
        loaded = compute(f"load {llvm_type(self._stored, lanes)}, {self._place(index, lanes)}")
        return cast(Value(self._stored, lanes, loaded), self.dtype)

    def read(self, index: Index, lanes: int = 1) -> Value:
        """As `load`, with short floats widened."""
        return widen(self.load(index, lanes))

    def store(self, index: Index, value: Value) -> None:
        do(f"store {cast(cast(value, self.dtype), self._stored)}, {self._place(index, value.lanes)}")


class Strided(NamedTuple):
    """A tensor with its strides. In the kernel they are a `Memory` and values."""

    memory: Any
    strides: tuple[Any, ...]

    @classmethod
    def of(cls, tensor: Tensor) -> "Strided":
        return cls(tensor, tensor.strides)

    def at(self, place: Sequence[Index]) -> Index:
        index: Index = sum(index * stride for index, stride in zip(place, self.strides, strict=True))
        return index

    def read(self, place: Sequence[Index]) -> Value:
        value: Value = self.memory.read(self.at(place))
        return value


def shared(count: int, dtype: DType = "float32") -> Memory:
    """An array that the threads of one block have in common. It starts with garbage."""
    function = ir._tracing.get()
    name, nbytes = f"@shared.{next(function.numbers)}", count * NUMPY[dtype].itemsize
    function.declarations[f"{name} = internal addrspace({_SHARED}) global [{nbytes} x i8] undef, align 16"] = None
    return Memory(dtype, _SHARED, name)


def _register(name: str) -> Value:
    return cast(Value("uint32", 1, call(f"llvm.nvvm.read.ptx.sreg.{name}.x", "i32")), "int64")


def thread() -> Value:
    """This thread's number among all those of the launch."""
    return _register("ctaid") * THREADS + _register("tid")


def places(shape: Sequence[Value]) -> Iterator[list[Value]]:
    """This thread's own element of a shape, unless there are fewer elements than threads."""
    place = ir.unravel(thread(), shape[1:])
    with when(place[0] < shape[0]):
        yield place


def barrier() -> None:
    """Every thread of the block must come here."""
    call("llvm.nvvm.bar.sync", "void", "i32 0")


def _fold_in_warp(value: Value, combine: Combine, threads: int) -> Value:
    while threads := threads // 2:
        bits = call("llvm.nvvm.shfl.sync.bfly.i32", "i32", "i32 -1", value.view("uint32"), f"i32 {threads}", "i32 31")
        value = combine(value, Value("uint32", 1, bits).view(value.dtype))
    return value


def fold_threads(value: Value, combine: Combine, threads: int) -> Value:
    """One 32-bit number from each team of `threads`, combined in a fixed order and given to all its members.

    `threads` is a power of two: at most a warp, or else the whole block. Every thread must come here, and only once.
    """
    value = _fold_in_warp(value, combine, min(threads, WARP))
    if threads <= WARP:
        return value
    by_warp, member = shared(threads // WARP, value.dtype), thread() % threads
    with when((member % WARP).equals(0)):
        by_warp.store(member // WARP, value)
    barrier()
    return _fold_in_warp(by_warp.load(member % (threads // WARP)), combine, threads // WARP)


class Kernel:
    """Decorates a function that traces one thread. A call records a launch of at least `threads` of them.

    In the function, a tensor has become a `Memory` and a number a `Value`, also within tuples. Keyword arguments stay
    as they are, and each set of them compiles its own kernel.
    """

    def __init__(self, body: Callable[..., None]) -> None:
        self.body = body

    def __call__(self, recording: Recording, threads: int, /, *arguments: Any, **constants: Hashable) -> None:
        words: list[int | Tensor] = []
        key = (self, _flatten(arguments, words), *constants.items())

        def trace() -> str:
            values = [Value("int64", 1, f"%word{at}") for at in range(len(words))]
            with tracing_for(recording.card.target):
                return ir.trace(
                    ", ".join(map(str, values)), lambda: self.body(*_unflatten(arguments, iter(values)), **constants)
                )

        launch, blocks = recording.device.kernels.get(key, lambda: recording.card.load(trace())), -(-threads // THREADS)
        recording.steps.append(Step(lambda words: launch(blocks, words), words))


def _flatten(argument: Any, words: list[int | Tensor]) -> Hashable:
    if isinstance(argument, tuple):
        return tuple([_flatten(item, words) for item in argument])
    if argument is not None:
        words.append(struct.unpack("q", struct.pack("d", argument))[0] if isinstance(argument, float) else argument)
    return argument.dtype if isinstance(argument, Tensor) else type(argument).__name__


def _unflatten(argument: Any, words: Iterator[Value]) -> Any:
    if isinstance(argument, tuple):
        items = [_unflatten(item, words) for item in argument]
        return type(argument)(*items) if hasattr(argument, "_fields") else tuple(items)
    if isinstance(argument, Tensor):
        return Memory(argument.dtype, _GLOBAL, compute(f"inttoptr {next(words)} to ptr addrspace({_GLOBAL})"))
    if isinstance(argument, float):
        return cast(next(words).view("float64"), "float32")
    return None if argument is None else next(words)
