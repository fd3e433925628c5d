"""A card that is made of this processor. It runs the same traced kernels, and the references for the two libraries.

It refuses what a card would get wrong now and then: an access outside an allocation, a misaligned one, and a shuffle or
barrier that only some threads reach. New memory holds NaN.
"""

import bisect
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tensorpost_kernels.codegen.target import target
from tensorpost_kernels.operators.conv import convolve
from tensorpost_kernels.operators.multiplying import multiply
from tensorpost_kernels.operators.types import wide
from tensorpost_kernels.operators.windows import Convolution, Convolution3d
from tensorpost_kernels.runtime.machine import cpu
from tensorpost_tensors.dtypes import NUMPY, Array, DType, convert

from .card import ALIGNMENT, CardError, Correlation, Launch, Product, Work
from .coroutines import POISON, Coroutine

_MOST_WORDS = 4095


class Simulator:
    def __init__(self, total_bytes: int = 2**32) -> None:
        self.identity, self.total_bytes, self.target = f"simulator on {cpu().name}", total_bytes, target()
        self._memory: dict[int, Array] = {}
        self._starts: list[int] = []
        self._captured: list[Callable[[], None]] | None = None

    def enter(self) -> None:
        """Any thread may use it as it is."""

    def wait(self) -> None:
        self._require_no_capture()

    def allocate(self, nbytes: int) -> int:
        self._require_no_capture()
        if nbytes + sum(map(len, self._memory.values())) > self.total_bytes:
            raise MemoryError(f"the simulated card has no room for {nbytes} bytes")
        room = np.full(nbytes + ALIGNMENT, POISON, np.uint8)
        memory = room[-room.ctypes.data % ALIGNMENT :][:nbytes]
        self._memory[address := memory.ctypes.data] = memory
        bisect.insort(self._starts, address)
        return int(address)

    def free(self, address: int) -> None:
        del self._memory[address]
        self._starts.remove(address)

    def _span(self, address: int) -> tuple[int, int]:
        """Of the allocation that an address lies in. It is empty if there is none."""
        if at := bisect.bisect(self._starts, address):
            start = self._starts[at - 1]
            if address < (end := start + len(self._memory[start])):
                return start, end
        return address, address

    def array(self, address: int, shape: Sequence[int], dtype: DType = "uint8") -> Array:
        """The card's own memory."""
        (start, end), nbytes = self._span(address), math.prod(shape) * NUMPY[dtype].itemsize
        if address + nbytes > end:
            raise CardError(f"{nbytes} bytes at {address:#x} are not all in one allocation")
        return self._memory[start][address - start :][:nbytes].view(NUMPY[dtype]).reshape(shape)

    def upload(self, address: int, data: Array) -> None:
        self._require_no_capture()
        self.array(address, data.shape)[:] = data

    def download(self, data: Array, address: int) -> None:
        self._require_no_capture()
        data[:] = self.array(address, data.shape)

    def load(self, source: str) -> Launch:
        return partial(self._queue, partial(self._launch, Coroutine.compile(source)))

    def _launch(self, kernel: Coroutine, blocks: int, words: Sequence[int]) -> None:
        if not 0 < blocks < 2**31 or len(words) > _MOST_WORDS:
            raise CardError(f"a launch of {blocks} blocks with {len(words)} arguments")
        kernel.run(blocks, words, [(start, end) for start, end in map(self._span, words) if start < end])

    def product(self, product: Product) -> Work:
        return partial(self._queue, partial(self._multiply, product))

    def _operand(self, address: int, shape: Sequence[int], dtype: DType) -> Array:
        if address % ALIGNMENT:
            raise CardError(f"a library's operand is not aligned to {ALIGNMENT} bytes")
        return self.array(address, shape, dtype)

    def _multiply(self, product: Product, addresses: Sequence[int]) -> None:
        dtype, batch, rows, inner, columns, transposed, shared, has_bias = product

        def factor(side: int, *shape: int) -> Array:
            stored = (1 if shared[side] else batch, *(shape[::-1] if transposed[side] else shape))
            matrices = wide(self._operand(addresses[side], stored, dtype))
            return matrices.mT if transposed[side] else matrices

        sums = multiply(factor(0, rows, inner), factor(1, inner, columns))
        sums = sums + wide(self._operand(addresses[3], (columns,), dtype)) if has_bias else sums
        self._operand(addresses[2], (batch, rows, columns), dtype)[:] = convert(sums, dtype)

    def convolution(self, correlation: Correlation) -> Work:
        return partial(self._queue, partial(self._convolve, correlation))

    def _convolve(self, correlation: Correlation, addresses: Sequence[int]) -> None:
        dtype, shapes, strides, dilations, before, after, channels_last = correlation

        def tensor(address: int, shape: tuple[int, ...]) -> Array:
            if not channels_last:
                return self._operand(address, shape, dtype)
            return np.moveaxis(self._operand(address, (shape[0], *shape[2:], shape[1]), dtype), -1, 1)

        input, filter, output = map(tensor, addresses, shapes)
        paddings = tuple(side for sides in zip(before, after, strict=True) for side in sides)
        kind, groups = Convolution if len(strides) == 2 else Convolution3d, input.shape[1] // filter.shape[1]
        output[:] = convolve(
            input, filter, kind(strides=strides, paddings=paddings, dilations=dilations, groups=groups)
        )

    def _queue(self, work: Callable[..., None], *arguments: object) -> None:
        if self._captured is not None:
            self._captured.append(partial(self._queue, work, *arguments))
            return
        with np.errstate(all="ignore"):
            work(*arguments)

    def _require_no_capture(self) -> None:
        if self._captured is not None:
            raise CardError("a stream that is being captured takes only kernels")

    def capture(self, queue: Callable[[], None]) -> Callable[[], None]:
        captured: list[Callable[[], None]] = []
        self._captured = captured
        try:
            queue()
        finally:
            self._captured = None

        def replay() -> None:
            for work in captured:
                work()

        return replay
