"""A server on loopback that plays a proxy's or a network's faults from a script."""

import json
import re
import socketserver
import time

import msgpack

RESULT = msgpack.packb({"outputs": {"out": {"dtype": "int8", "shape": [1], "data": b"\7"}}})
DROP, HANG = b"", None


def reply(status, body, *headers, connection="close"):
    headers += (f"Connection: {connection}",)
    return "\r\n".join([f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}", *headers, "\r\n"]).encode() + body


def problem(status, code, *headers):
    return reply(status, json.dumps({"code": code, "detail": "as scripted"}).encode(), *headers)


OK = reply(200, RESULT)


class Scripted(socketserver.StreamRequestHandler):
    """Answers one request with the script's next bytes, and closes. A list of them is sent slowly."""

    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n"))
        self.rfile.read(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
        self.server.heads.append(head)
        if (answer := self.server.script.pop(0)) is HANG:
            self.rfile.read()
        elif isinstance(answer, list):
            for piece in answer:
                time.sleep(0.05)
                self.wfile.write(piece)
        else:
            self.wfile.write(answer)
