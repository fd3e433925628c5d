"""Logs: one JSON object a line, on standard error."""

import contextlib
import json
import logging
import os
import threading
from collections import deque
from datetime import UTC, datetime

log = logging.getLogger("tensorpost")

_MOST_WAITING = 10_000
_FLUSH_SECONDS = 0.05


class _JsonLines(logging.Handler):
    """Writes from a thread of its own, so that a full pipe costs log lines and never stops the server."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting: deque[logging.LogRecord] = deque(maxlen=_MOST_WAITING)
        self._closing = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, name="tensorpost-log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:  # its frames would keep tensors alive
            record.exc_text, record.exc_info = logging.Formatter().formatException(record.exc_info), None
        self._waiting.append(record)

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "pid": record.process,
        }
        exception = {"exception": record.exc_text} if record.exc_text else {}
        return json.dumps(entry | getattr(record, "fields", {}) | exception)

    def close(self) -> None:
        self._closing.set()
        self._writer.join(timeout=1)
        super().close()

    def _keep_writing(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(_FLUSH_SECONDS)
            while self._waiting:
                with contextlib.suppress(OSError):
                    os.write(2, f"{self.format(self._waiting.popleft())}\n".encode())


def configure_logging(level: str) -> None:
    """Send our records, and every library's warnings, to standard error."""
    logging.basicConfig(
        handlers=[_JsonLines()], level=max(logging.WARNING, logging.getLevelName(level.upper())), force=True
    )
    logging.captureWarnings(True)
    log.setLevel(level.upper())
