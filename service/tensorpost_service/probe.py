"""The image's health check, which has no curl to use: exits with 0 if the server on this machine is alive."""

import http.client
import os
import ssl


def is_alive() -> bool:
    given = os.environ.get("TENSORPOST_PORT", "")
    address = "localhost", int(given) if given.isdecimal() else 8000
    connection = http.client.HTTPConnection(*address, timeout=4)
    if os.environ.get("TENSORPOST_TLS_CERT"):  # it names the server as others see it, and nothing secret is sent
        connection = http.client.HTTPSConnection(*address, timeout=4, context=ssl._create_unverified_context())
    try:
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False


if __name__ == "__main__":
    raise SystemExit(0 if is_alive() else 1)
