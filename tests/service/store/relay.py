"""A proxy on loopback between a store and its S3 server, which notes requests and adds faults."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Relay(ThreadingHTTPServer):
    """`fault(request)` may wait. It gives None, a status and a text to answer with, or "cut" to halve the reply."""

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target = target.removeprefix("http://")
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.fault = lambda request: None
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def once(self, *parts, then):
        """Call `then` for the fault of the next request whose method and path hold all of `parts`."""
        pending = [then]
        self.fault = lambda request: pending.pop()() if pending and all(part in request for part in parts) else None
        return pending

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append(request := f"{self.command} {self.path}")
        fault = self.server.fault(request)
        with contextlib.suppress(ConnectionError):
            if isinstance(fault, tuple):
                self.send_response_only(fault[0])
                self.end_headers()
                self.wfile.write(fault[1].encode())
                return
            with contextlib.closing(http.client.HTTPConnection(self.server.target)) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                reply = connection.getresponse()
                contents = reply.read()
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(contents[: len(contents) // 2] if fault == "cut" else contents)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *parts):
        pass
