"""The one way in: guard a request, find its route, answer it, and account for it."""

import logging
import re
import time
from functools import lru_cache

from fastapi import FastAPI
from fastapi.routing import APIRoute
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tensorpost_kernels.runtime.jobs import Cancelled
from tensorpost_tensors.errors import NotFound, TensorpostError, Unavailable, quote
from tensorpost_tensors.names import suggest

from .routes import ROUTES
from .routes.openapi import check_query
from .telemetry.logs import log, log_request
from .telemetry.metrics import Labels
from .web import replies
from .web.exchange import Exchange
from .web.guard import Guard
from .web.problems import MethodNotAllowed
from .web.replies import Reply
from .worker import Worker

_HEALTH_PATHS = ("/healthz", "/readyz")
_DOCS_PATHS, _DOCS_FILES = ("/", "/docs", "/openapi.json"), "/docs/static/"
_OWN_ROUTES = {id(route) for route in ROUTES}
_OPEN_WHILE_DRAINING = ("/healthz", "/v2/health/live", "/metrics")
_CALLER_LEFT = 499  # for logs and metrics only, as in nginx
_LONGEST_PATH = 1024


class Gateway:
    """ASGI middleware. It calls our routes itself, as FastAPI's dependency solver costs more than a small kernel."""

    def __init__(self, app: ASGIApp, worker: Worker) -> None:
        self.app = app
        self.worker = worker
        # Starlette's patterns would drop a line break at the end of a name.
        self.routes = [(re.compile(route.path_regex.pattern, re.DOTALL).fullmatch, route) for route in ROUTES]
        self.guard = Guard(worker.settings)
        self.match = lru_cache(maxsize=1024)(self._match)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        exchange = Exchange(self.worker, scope, receive, send)
        path = scope["path"].removeprefix(scope.get("root_path", ""))[:_LONGEST_PATH]
        route, parameters = self.match(scope["method"], path)
        admitted = not self.worker.draining
        self.worker.admitted += admitted
        status = _CALLER_LEFT
        try:
            status = await self._answer(exchange, path, route, parameters)
        except Cancelled:
            pass
        finally:
            exchange.close()
            self.worker.admitted -= admitted
            self._record(exchange, route.path_format if route else "", status)

    def _match(self, method: str, path: str) -> tuple[APIRoute | None, dict[str, str]]:
        for matches, route in self.routes:
            if method.replace("HEAD", "GET") in (route.methods or ()) and (found := matches(path)):
                return route, found.groupdict()
        return None, {}

    async def _answer(self, exchange: Exchange, path: str, route: APIRoute | None, parameters: dict[str, str]) -> int:
        try:
            is_docs = route is None and (path in _DOCS_PATHS or path.startswith(_DOCS_FILES))
            if self.guard.is_preflight(exchange):
                reply = replies.NO_CONTENT
            else:
                self.guard.check(exchange, public=is_docs or path in _HEALTH_PATHS)
                if is_docs and exchange.scope["method"] not in ("GET", "HEAD"):
                    raise _wrong_method(exchange, path, ["GET"])
                if route is None and not _is_added(exchange.scope.get("app", self.app), exchange.scope):
                    raise self._no_route(exchange, path)
                if self.worker.draining and path not in _OPEN_WHILE_DRAINING:
                    detail = "the server is shutting down. Nothing was changed. Try again soon."
                    raise Unavailable(detail, code="shutting_down")
                if route is None:
                    return await self._pass_on(exchange, path, is_docs=is_docs)
                reply = await _call(exchange, route, parameters)
        except Cancelled:
            raise
        except Exception as error:
            reply = replies.problem(exchange, _explain(exchange, error), open_inference=path.startswith("/v2"))
        if reply.status >= 400:
            self.worker.admission.release(exchange.claim)  # sending may have to wait for the rest of the body
        await replies.send(exchange, reply)
        return reply.status

    async def _pass_on(self, exchange: Exchange, path: str, *, is_docs: bool) -> int:
        """Let FastAPI answer. A file that the docs lack gets our own kind of 404."""
        status = _CALLER_LEFT

        async def send(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message.get("headers", ()), *exchange.reply_headers]
            if not (is_docs and status == 404):
                await exchange.send(message)

        await self.app(exchange.scope, exchange.receive, send)
        if is_docs and status == 404:
            raise self._no_route(exchange, path)
        return status

    def _no_route(self, exchange: Exchange, path: str) -> TensorpostError:
        methods = {method for matches, route in self.routes if matches(path) for method in route.methods or ()}
        if methods:
            return _wrong_method(exchange, path, sorted(methods))
        hint = suggest(path, [route.path_format for _, route in self.routes])
        return NotFound(
            f"there is no route {quote(path)}. {hint} /docs lists them.".replace("  ", " "), code="unknown_route"
        )

    def _record(self, exchange: Exchange, route: str, status: int) -> None:
        seconds = time.perf_counter() - exchange.started
        labels = Labels(route, exchange.op, exchange.backend, status, exchange.program)
        self.worker.metrics.count(labels, seconds, exchange.received_bytes, exchange.sent_bytes)
        if log.isEnabledFor(logging.INFO) and not (status == 200 and route in _HEALTH_PATHS):
            fields = {
                "request_id": exchange.id,
                "method": exchange.scope["method"],
                "path": exchange.scope["path"][:_LONGEST_PATH],
                "status": status,
                "op": exchange.op,
                "backend": exchange.backend,
                "ms": round(1000 * seconds, 3),
                "received_bytes": exchange.received_bytes,
                "sent_bytes": exchange.sent_bytes,
            }
            log_request(fields)


async def _call(exchange: Exchange, route: APIRoute, parameters: dict[str, str]) -> Reply:
    if exchange.scope["query_string"]:
        check_query(route, exchange.query)
        replies.wants_base64(exchange)  # a slip here must not surface after something was stored
    result = await route.endpoint(exchange, **parameters)
    return result if isinstance(result, Reply) else replies.encode(exchange, result)


def _is_added(app: FastAPI, scope: Scope) -> bool:
    """Whether a route that is not in `ROUTES` takes the request: the docs, or one that the app's owner added."""
    return any(route.matches(scope)[0] is Match.FULL for route in app.routes if id(route) not in _OWN_ROUTES)


def _wrong_method(exchange: Exchange, path: str, methods: list[str]) -> MethodNotAllowed:
    exchange.reply_headers.append((b"allow", ", ".join(methods).encode()))
    return MethodNotAllowed(f"{quote(path)} takes {' or '.join(methods)}, but got {exchange.scope['method']}.")


def _explain(exchange: Exchange, error: Exception) -> TensorpostError:
    if isinstance(error, MemoryError):
        error = Unavailable("the machine ran out of memory. Try again soon, or lower --max-memory.", code="overloaded")
    elif not isinstance(error, TensorpostError) or error.status == 500:
        log.error("request failed", exc_info=error, extra={"fields": {"request_id": exchange.id}})
    error.__traceback__ = error.__context__ = error.__cause__ = None  # their frames hold the request's tensors
    if isinstance(error, TensorpostError):
        return error
    return TensorpostError(f"the server hit a bug. Its log has the cause, under the request id {exchange.id}.")
