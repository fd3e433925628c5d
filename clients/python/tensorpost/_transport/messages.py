"""Requests and replies, as every way of carrying them sees them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tensorpost_tensors.errors import TensorpostError, Unavailable, from_problem

Headers = Sequence[tuple[str, str]]

_SLICE_BYTES = 2**20


class Request(NamedTuple):
    method: str
    path: str
    body: Sequence[memoryview] = ()
    stores: bool = False
    """Whether it changes something on the server, so that it must not be carried out twice."""
    headers: Headers = ()


def slices(pieces: Iterable[memoryview]) -> Iterator[memoryview]:
    """A body in parts so small that a timeout on each tells a stalled peer from a slow one."""
    return (piece[start : start + _SLICE_BYTES] for piece in pieces for start in range(0, len(piece), _SLICE_BYTES))


class Reply(NamedTuple):
    status: int
    body: memoryview
    retry_after: str
    etag: str

    def error(self) -> TensorpostError:
        """What a failed reply says. One that holds no problem document comes from a proxy, or from another server."""
        try:
            problem = json.loads(bytes(self.body))
        except (ValueError, RecursionError):
            problem = None
        if not isinstance(problem, dict) or not all(isinstance(problem.get(key), str) for key in ("code", "detail")):
            text = " ".join(bytes(self.body[:300]).decode(errors="replace").split())
            detail = f"got HTTP {self.status}, but not from tensorpost. Check the URL and any proxy. It said: {text!r}"
            problem = {"detail": detail, "code": FOREIGN_REPLY}
        error = from_problem(self.status, problem)
        vars(error)["status"] = self.status  # some statuses have no class of their own
        return error


FOREIGN_REPLY = "foreign_reply"


class ConnectionFailed(Unavailable, ConnectionError):
    """No reply came. `code` says how far the call got.

    - `not_connected`: the server never saw it.
    - `connection_lost` and `timed_out`: the server may have run it.
    - `bad_connection`: TLS failed, or what answered does not speak HTTP.
    """

    code = "connection_lost"


def connection_failed(url: object, code: str, cause: Exception) -> ConnectionFailed:
    what = {
        "not_connected": "cannot connect to {} ({}). Is `tensorpost serve` running there?",
        "connection_lost": "the connection to {} was lost before a whole reply came ({}).",
        "timed_out": "{} did not answer in time ({}). Pass a longer `timeout` if the work needs it.",
        "bad_connection": "cannot talk to {} ({}). Check the scheme, the port and any certificate.",
    }
    return ConnectionFailed(what[code].format(url, str(cause) or type(cause).__name__), code=code)
