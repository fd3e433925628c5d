"""Where a client's requests go, by way of which proxy, and what they all say."""

import base64
import re
import urllib.request
from typing import NamedTuple

import httpx

from tensorpost_tensors import __version__
from tensorpost_tensors.errors import InvalidRequest

DEFAULT_URL = "http://127.0.0.1:8000"
_CONNECT_SECONDS = 10.0
_LONGEST_WAIT_SECONDS = 2_000_000  # `poll` counts milliseconds in 32 bits


class Destination(NamedTuple):
    url: httpx.URL
    """Without any password, so that errors may quote it."""
    headers: dict[str, str]
    timeout: float | None
    """The most seconds that the server may stay silent."""
    proxy: str | None

    @classmethod
    def read(cls, text: str, api_key: str | None, timeout: float | None) -> "Destination":
        url = _read_url(str(text).strip())
        timeout = timeout if timeout is None else min(max(timeout, 0), _LONGEST_WAIT_SECONDS)
        return cls(url.copy_with(userinfo=b""), _headers(url, api_key), timeout, _proxy_for(url))

    @property
    def connect_timeout(self) -> float:
        return min(self.timeout or _CONNECT_SECONDS, _CONNECT_SECONDS)

    @property
    def is_plain(self) -> bool:
        """Whether a bare socket reaches it."""
        return self.url.scheme == "http" and not self.proxy


def without_password(url: str) -> str:
    """This works on text, because a URL that is quoted in an error may not parse."""
    return re.sub(r"^(\w+://)?.*@", r"\1", url, flags=re.DOTALL)


def _read_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(_with_scheme(text))
        if url.scheme in ("http", "https") and url.host and not url.query and 0 <= (url.port or 0) < 2**16:
            return url
    except httpx.InvalidURL:
        pass
    raise InvalidRequest(f"expected a URL such as {DEFAULT_URL}, but got {without_password(text)!r}.", "url")


def _with_scheme(text: str) -> str:
    return text if "://" in text else f"http://{text}"


def _headers(url: httpx.URL, api_key: str | None) -> dict[str, str]:
    headers = dict.fromkeys(["Content-Type", "Accept"], "application/msgpack")
    headers |= {"Accept-Encoding": "identity", "User-Agent": f"tensorpost/{__version__}"}
    if key := (api_key or "").strip():  # one read from a file ends in a line break
        if not (key.isascii() and key.isprintable()):
            raise InvalidRequest("a key holds only printable ASCII characters.", "api_key")
        headers["Authorization"] = f"Bearer {key}"
    elif url.userinfo:
        headers["Authorization"] = f"Basic {base64.b64encode(f'{url.username}:{url.password}'.encode()).decode()}"
    return headers


def _proxy_for(url: httpx.URL) -> str | None:
    """A proxy has no way to this machine's loopback address, so none is used for it."""
    if url.host in ("127.0.0.1", "::1", "localhost"):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or any(map(urllib.request.proxy_bypass, [url.host, url.netloc.decode()])):
        return None
    return _with_scheme(proxy)
