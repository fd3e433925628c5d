"""Logs: one JSON object a line, on standard error."""

import contextlib
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

log = logging.getLogger("tensorpost")

_MOST_WAITING = 10_000
_FLUSH_SECONDS = 0.05
_ATOMIC_WRITE_BYTES = 4096


class _JsonLines(logging.Handler):
    """Writes from a thread of its own, so that a full pipe costs log lines and never stops the server."""

    def __init__(self) -> None:
        super().__init__()
        self.waiting: deque[tuple[float, str, str, dict[str, Any]]] = deque(maxlen=_MOST_WAITING)
        self._closing = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, name="tensorpost-log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        fields = getattr(record, "fields", {}) if record.name == log.name else {}
        if record.exc_info:
            fields = fields | {"exception": _printable(logging.Formatter().formatException(record.exc_info))}
        self.waiting.append((record.created, record.levelname.lower(), _printable(record.getMessage()), fields))

    def close(self) -> None:
        self._closing.set()
        self._writer.join(timeout=1)
        super().close()

    def _keep_writing(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(_FLUSH_SECONDS)
            for batch in self._batches():
                with contextlib.suppress(OSError):
                    os.write(2, batch)

    def _batches(self) -> Iterator[bytes]:
        """Whole lines, in writes so short that those of several workers never mix."""
        batch, pid = b"", os.getpid()
        while self.waiting:
            created, level, message, fields = self.waiting.popleft()
            entry = {"time": datetime.fromtimestamp(created, UTC), "level": level, "message": message, "pid": pid}
            line = msgspec.json.encode(entry | fields) + b"\n"
            if batch and len(batch) + len(line) > _ATOMIC_WRITE_BYTES:
                yield batch
                batch = b""
            batch += line
        if batch:
            yield batch


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()  # JSON in a request can hold half a surrogate pair


_lines: _JsonLines | None = None


def configure_logging(level: str) -> None:
    """Send our records, and every library's warnings, to standard error."""
    global _lines
    _lines = _JsonLines()
    log.setLevel(level.upper())
    logging.basicConfig(handlers=[_lines], level=max(logging.WARNING, log.level), force=True)
    logging.captureWarnings(True)


def log_request(fields: dict[str, Any]) -> None:
    """A `LogRecord` costs a tenth of a small call, so one is made only for another server's handlers."""
    if _lines:
        _lines.waiting.append((time.time(), "info", "request", fields))
    else:
        log.info("request %s", fields, extra={"fields": fields})
