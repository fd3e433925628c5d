"""Fourier transforms. ONNX's own function bodies give the windows."""

from typing import Any

from ..builder import Builder
from ..table import translates
from ..values import Refusal, Value
from .reductions import positions, with_rank_of


@translates("DFT")
def dft(
    g: Builder,
    x: Value,
    length: Value | None = None,
    axis: Value | int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Value:
    axis = 1 if axis is None and g.opset < 20 else axis
    return with_rank_of(x, g.op("dft", x, axis=axis, length=length, inverse=inverse, onesided=onesided))


@translates("STFT")
def stft(
    g: Builder,
    signal: Value,
    step: Value,
    window: Value | None = None,
    length: Value | None = None,
    *,
    onesided: int = 1,
) -> Any:
    if length is not None:
        [points] = length.entries()
    elif window is not None:
        [points] = window.shape
    else:
        raise Refusal("it needs a window or a frame_length")
    [hop] = step.entries()
    signal = signal.unsqueeze(2) if signal.rank == 2 else signal  # as PyTorch's exporter leaves it
    starts = g.op("arange", stop=signal.shape[1] - points + 1, step=hop).shaped([None])
    frames = signal.take(1, starts.unsqueeze(1) + positions(g, points))
    return g.op("dft", frames if window is None else frames * window.unsqueeze(1), onesided=onesided)
