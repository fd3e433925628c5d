"""Who gets in: callers with the key, and browsers only on behalf of sites that were named."""

import hashlib
import hmac
import re

from tensorpost_tensors.errors import Forbidden, Unauthorized, quote

from ..settings import Settings, is_loopback
from .exchange import Exchange

_PORT = re.compile(r":\d*$")
_EXPOSED_HEADERS = b"etag, retry-after, server-timing, x-request-id, inference-header-content-length"


class Guard:
    """Judges a request by its headers alone."""

    def __init__(self, settings: Settings) -> None:
        self.key_digest = settings.api_key and _digest(settings.api_key.get_secret_value().encode())
        self.origins = {origin.encode() for origin in settings.allow_origin}
        self.hosts = {_PORT.sub("", origin.partition("://")[2]) for origin in settings.allow_origin}
        self.on_loopback = is_loopback(settings.host)
        self._last_good_host: bytes | None = None

    def is_preflight(self, exchange: Exchange) -> bool:
        """Add the CORS headers that a named site gets, and say whether they are all that it asked for."""
        headers, reply_headers = exchange.headers, exchange.reply_headers
        if self.origins:
            reply_headers.append((b"vary", b"origin"))
        if (origin := headers.get(b"origin")) is None:
            return False
        preflight = exchange.scope["method"] == "OPTIONS" and b"access-control-request-method" in headers
        if origin not in self.origins:
            if preflight:
                raise _foreign_site(origin)
            return False
        reply_headers += [
            (b"access-control-allow-origin", origin),
            (b"access-control-expose-headers", _EXPOSED_HEADERS),
        ]
        if preflight:
            reply_headers += [
                (b"access-control-allow-methods", b"GET, POST, PUT, PATCH, DELETE"),
                (b"access-control-allow-headers", headers.get(b"access-control-request-headers", b"authorization")),
                (b"access-control-allow-private-network", b"true"),
                (b"access-control-max-age", b"600"),
            ]
        return preflight

    def check(self, exchange: Exchange, *, public: bool) -> None:
        if not self.key_digest:
            self._check_site(exchange, public=public)
        elif not public:
            scheme, _, key = exchange.headers.get(b"authorization", b"").partition(b" ")
            # Digests are of one length, so the time taken says nothing of the key's.
            if not hmac.compare_digest(_digest(key.strip()), self.key_digest) or scheme.lower() != b"bearer":
                fault = "is wrong" if key and scheme.lower() == b"bearer" else "is missing"
                raise Unauthorized(f"the key {fault}. Send it as the header Authorization: Bearer KEY.")

    def _check_site(self, exchange: Exchange, *, public: bool) -> None:
        headers = exchange.headers
        host, origin = headers.get(b"host"), headers.get(b"origin")
        if host and host != self._last_good_host:
            self._check_host(exchange, host)
        if origin is None:
            # For an image or a script a browser sends no Origin, but it does say whose page asked.
            if headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site") and not public:
                raise Forbidden("another site's page made this request. Name the site with --allow-origin.")
        elif origin not in self.origins and origin.partition(b"://")[2] != host:
            raise _foreign_site(origin)

    def _check_host(self, exchange: Exchange, host: bytes) -> None:
        """A site can point its own name at 127.0.0.1, and its pages then look as if they were ours."""
        name = _PORT.sub("", host.decode("latin-1").lower())
        address = (exchange.scope.get("server") or ("",))[0]  # under another ASGI server, --host says nothing
        if is_loopback(name) or name in self.hosts:
            self._last_good_host = host
        elif self.on_loopback and is_loopback(address):
            raise Forbidden(f"the Host {quote(name)} is not this machine. Use localhost, or set --api-key.")


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()


def _foreign_site(origin: bytes) -> Forbidden:
    return Forbidden(f"pages of {quote(origin.decode('latin-1'))} may not call. Name the site with --allow-origin.")
