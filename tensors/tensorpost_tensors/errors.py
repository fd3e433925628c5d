"""The errors of the library, the server and the client: one family, which crosses the wire as RFC 9457 problems."""

import reprlib
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, ClassVar, Self


class TensorpostError(Exception):
    """Base of every error. `detail` is for people, `code` is for programs, and `field` is the part at fault."""

    status: ClassVar[int] = 500
    code: str = "internal_error"

    def __init__(self, detail: str, field: str | None = None, *, code: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.field = field
        self.code = code or self.code

    def __str__(self) -> str:
        return self.detail if not self.field or self.field in self.detail else f"{self.field}: {self.detail}"

    def within(self, field: str) -> Self:
        """The same error, as seen from a document that holds the faulty one at `field`."""
        return type(self)(self.detail, f"{field}.{self.field}" if self.field else field, code=self.code)

    def problem(self) -> dict[str, Any]:
        """This error as a problem document."""
        problem = {"title": HTTPStatus(self.status).phrase, "status": self.status, "code": self.code}
        return problem | {"detail": str(self)} | ({"field": self.field} if self.field else {})


class MalformedBody(TensorpostError):
    """A body is neither msgpack nor JSON."""

    status, code = 400, "malformed_body"


class Unauthorized(TensorpostError):
    """The key is missing or wrong."""

    status, code = 401, "unauthorized"


class Forbidden(TensorpostError):
    """Another site's page made a browser send the request."""

    status, code = 403, "forbidden"


class NotFound(TensorpostError):
    """No operator, tensor or program has this name."""

    status, code = 404, "not_found"


class PreconditionFailed(TensorpostError):
    """What is stored is not the version that the request said it must be, and nothing was changed."""

    status, code = 412, "precondition_failed"


class TooLarge(TensorpostError):
    """A body, a result or an amount of work is past a limit."""

    status, code = 413, "too_large"


class InvalidRequest(TensorpostError, ValueError):
    """A dtype, shape, byte count, name, attribute or back end is wrong."""

    status, code = 422, "invalid_request"


class Unavailable(TensorpostError):
    """The server is overloaded, is shutting down, or cannot reach its store. Try again later."""

    status, code = 503, "unavailable"


class StoreFull(TensorpostError):
    """The store has no room, and nothing was written."""

    status, code = 507, "store_full"


_BY_STATUS = {kind.status: kind for kind in TensorpostError.__subclasses__()}


def from_problem(status: int, problem: Mapping[str, Any]) -> TensorpostError:
    """The error that a problem document stands for."""
    kind = _BY_STATUS.get(status, TensorpostError)
    return kind(str(problem.get("detail", f"HTTP {status}")), problem.get("field"), code=problem.get("code"))


def quote(value: object) -> str:
    """A value from a request, short enough for a message."""
    if value is None:
        return "null"
    if isinstance(value, memoryview | bytes):
        return f"{len(value)} bytes"
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an integer of {value.bit_length()} bits"
    return _SHORT.repr(value)


_SHORT = reprlib.Repr()
_SHORT.maxstring, _SHORT.maxlevel, _SHORT.maxlist, _SHORT.maxtuple = 80, 2, 12, 12
