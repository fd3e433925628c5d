"""A progress bar that needs no package."""

import sys
import threading
import time

_WIDTH = 30


class Progress:
    """On a terminal the bar is redrawn in place. A log gets a line every few seconds, and the last."""

    def __init__(self, total: int | None, unit: str, *, shown: bool, scale: int = 1) -> None:
        self._total, self._unit, self._scale, self._shown = total, unit, scale, shown
        self._done = 0
        self._in_place = shown and sys.stderr.isatty()
        self._started = self._drawn = time.monotonic()
        self._lock = threading.Lock()

    def __enter__(self) -> "Progress":
        if self._in_place:
            self._draw("")
        return self

    def __exit__(self, *exception: object) -> None:
        if self._shown:
            self._draw("\n")

    def advance(self, amount: int = 1) -> None:
        with self._lock:
            self._done += amount
            if self._shown and time.monotonic() > self._drawn + (0.1 if self._in_place else 5):
                self._draw("" if self._in_place else "\n")

    def _draw(self, end: str) -> None:
        self._drawn = time.monotonic()
        digits = 0 if self._scale == 1 else 1
        text = f"{self._done / self._scale:.{digits}f}"
        if self._total:
            bar = "#" * (_WIDTH * self._done // self._total)
            text = f"[{bar:-<{_WIDTH}}] {text}/{self._total / self._scale:.{digits}f}"
        start = "\r" if self._in_place else ""
        print(
            f"{start}{text} {self._unit} in {self._drawn - self._started:.1f} s", end=end, file=sys.stderr, flush=True
        )
