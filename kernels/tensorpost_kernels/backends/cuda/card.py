"""What the back end asks of a GPU. The driver and the simulator each give it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from tensorpost_kernels.codegen.target import Target
from tensorpost_tensors.dtypes import Array, DType

THREADS, WARP = 256, 32
"""The threads of every block that is launched, and those of a warp, which can exchange registers."""
ALIGNMENT = 256
"""Of every allocation, in bytes. The libraries need it."""

Work = Callable[[Sequence[int]], None]
"""Queues something on the card, given the addresses and numbers that it works on."""
Launch = Callable[[int, Sequence[int]], None]
"""Queues a kernel, given the number of its blocks and its arguments as 64-bit words."""


class CardError(RuntimeError):
    """The card cannot be used, or cannot be used any more."""


class Unsupported(Exception):
    """A library has no kernel for a call. The card is unharmed."""


class Product(NamedTuple):
    """`out = x @ y + bias` for a batch of matrices, whose `Work` takes the addresses of those four in that order.

    An operand may be stored `transposed`, and may be `shared` by the whole batch. `bias` is one row, if there is any.
    """

    dtype: DType
    batch: int
    rows: int
    inner: int
    columns: int
    transposed: tuple[bool, bool]
    shared: tuple[bool, bool]
    has_bias: bool


class Correlation(NamedTuple):
    """A convolution, whose `Work` takes the addresses of the input, the filter and the output.

    `shapes` are theirs, with the channels second. With `channels_last` all three are stored with that axis last.
    """

    dtype: DType
    shapes: tuple[tuple[int, ...], ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: tuple[int, ...]
    after: tuple[int, ...]
    channels_last: bool


class Card(Protocol):
    """All work is queued in order, by one thread at a time. A lack of memory is a `MemoryError`."""

    identity: str
    """The card and the software around it. A self-test holds for as long as this is the same."""
    total_bytes: int
    target: Target

    def enter(self) -> None:
        """Comes before a thread's other calls."""

    def allocate(self, nbytes: int) -> int: ...

    def free(self, address: int) -> None: ...

    def upload(self, address: int, data: Array) -> None:
        """`data` is a vector of bytes, which may change once this returns."""

    def download(self, data: Array, address: int) -> None:
        """Fills a vector of bytes, once all earlier work is done."""

    def wait(self) -> None:
        """For all queued work. A kernel's fault shows here at the latest."""

    def load(self, source: str) -> Launch:
        """The function `@entry` of traced IR."""

    def product(self, product: Product) -> Work: ...

    def convolution(self, correlation: Correlation) -> Work: ...

    def capture(self, queue: Callable[[], None]) -> Callable[[], None]:
        """A function that queues, in one call, the kernels and library calls of `queue`, with their arguments frozen.

        Nothing runs now. `queue` must have run before, and may not allocate, copy or wait.
        """
