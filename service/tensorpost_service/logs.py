"""Logs: one JSON object a line, on standard error."""

import contextlib
import json
import logging
import os
import threading
import time
from collections import deque
from datetime import UTC, datetime
from typing import Any

log = logging.getLogger("tensorpost")

_MOST_WAITING = 10_000
_FLUSH_SECONDS = 0.05


class _JsonLines(logging.Handler):
    """Writes from a thread of its own, so that a full pipe costs log lines and never stops the server."""

    def __init__(self) -> None:
        super().__init__()
        self.waiting: deque[tuple[float, str, str, dict[str, Any]]] = deque(maxlen=_MOST_WAITING)
        self._closing = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, name="tensorpost-log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        fields = getattr(record, "fields", {})
        if record.exc_info:
            fields = fields | {"exception": logging.Formatter().formatException(record.exc_info)}
        self.waiting.append((record.created, record.levelname.lower(), record.getMessage(), fields))

    def close(self) -> None:
        self._closing.set()
        self._writer.join(timeout=1)
        super().close()

    def _keep_writing(self) -> None:
        closing, pid = False, os.getpid()
        while not closing:
            closing = self._closing.wait(_FLUSH_SECONDS)
            while self.waiting:
                created, level, message, fields = self.waiting.popleft()
                moment = datetime.fromtimestamp(created, UTC).isoformat(timespec="milliseconds")
                line = json.dumps({"time": moment, "level": level, "message": message, "pid": pid} | fields)
                with contextlib.suppress(OSError):
                    os.write(2, f"{line}\n".encode())  # a line at a time, so that workers never split each other's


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
