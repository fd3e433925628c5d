"""The servers that the wire and load benchmarks measure, each a process on loopback that ends with its `with` block."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import platformdirs

from benchmarks import KEEP_FREED_MEMORY
from tensorpost_tensors.loopback import tune

TRITON_VENV = platformdirs.user_cache_path("tensorpost") / "triton-venv"

_TRITON_MODELS = Path(__file__).with_name("triton_models")
_TRITON_PACKAGES = ["nvidia-pytriton==0.7.0", "numpy<2", "onnxruntime"]


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def signal(self, number: int) -> None:
        """Signal the server and its children, which have a process group to themselves."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def memory(self, *, peak: bool = False) -> int:
        """Resident bytes: now, or the most since `reset_peak`."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.findall(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", status)[0])

    def reset_peak(self) -> None:
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")


@contextlib.contextmanager
def _running(command: Sequence[object], ready_path: str | None, env: Mapping[str, str] = {}) -> Iterator[Server]:
    """`{port}` in the command becomes a free port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [str(argument).replace("{port}", str(port)) for argument in command]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(arguments, stdout=log, stderr=log, env={**os.environ, **env}, process_group=0)
        server = Server(process, port)
        try:
            deadline = time.monotonic() + 60
            while not _is_ready(server, ready_path):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{arguments[0]} did not start:\n{log.read().decode()[-3000:]}")
                time.sleep(0.1)
            yield server
        finally:
            server.signal(signal.SIGCONT)
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            server.signal(signal.SIGKILL)


def _is_ready(server: Server, path: str | None) -> bool:
    with contextlib.suppress(OSError, httpx.TransportError):
        if path:
            return httpx.get(server.url + path, trust_env=False).is_success
        socket.create_connection(("127.0.0.1", server.port)).close()
        return True
    return False


@contextlib.contextmanager
def tensorpost_server(*flags: str, setup: str = "") -> Iterator[Server]:
    """`setup` is Python that runs in the server's process first."""
    start = (
        ["-c", f"{setup}; import tensorpost_service.cli as cli; cli.main()"] if setup else ["-m", "tensorpost_service"]
    )
    with tempfile.TemporaryDirectory() as store:
        command = [sys.executable, *start, "serve", "--port", "{port}", "--store", store, *flags]
        with _running(command, "/readyz") as server:
            yield server


@contextlib.contextmanager
def triton_server(venv: Path, model: str, env: Mapping[str, str] = {}) -> Iterator[Server]:
    """Triton from NVIDIA's wheel, with one model of `triton_models`. It needs NumPy 1, and so a venv of its own."""
    version = sysconfig.get_python_version()
    home = venv / f"lib/python{version}/site-packages/pytriton/tritonserver"
    if not home.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin" / "pip", "install", "--quiet", *_TRITON_PACKAGES], check=True)
    shutil.copy(home / "python_backend_stubs" / version / "triton_python_backend_stub", home / "backends" / "python")
    with tempfile.TemporaryDirectory() as models:
        Path(models, model, "1").mkdir(parents=True)
        shutil.copy(_TRITON_MODELS / f"{model}.pbtxt", Path(models, model, "config.pbtxt"))
        shutil.copy(_TRITON_MODELS / f"{model}.py", Path(models, model, "1", "model.py"))
        command = [
            home / "bin" / "tritonserver",
            f"--model-repository={models}",
            f"--backend-directory={home}/backends",
        ]
        options = "--http-address=127.0.0.1 --http-port={port} --allow-grpc=false --allow-metrics=false"
        paths = {"LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR"), "PATH": f"{venv}/bin:{os.defpath}"}
        variables = {**env, **paths, **KEEP_FREED_MEMORY}
        with _running([*command, *options.split()], f"/v2/models/{model}/ready", variables) as server:
            yield server


def tcp_server() -> contextlib.AbstractContextManager[Server]:
    return _running([sys.executable, "-m", __name__, "{port}"], None)


def _serve_bare_tcp(port: int) -> None:
    """The limit: a count once, then only the values, into buffers that are made once."""
    listener = socket.create_server(("127.0.0.1", port))
    while True:
        with listener.accept()[0] as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            tune(connection)
            count = int.from_bytes(connection.recv(8, socket.MSG_WAITALL))
            operands, out = np.empty((2, count), np.float32), np.empty(count, np.float32)
            while count and connection.recv_into(operands.data, 0, socket.MSG_WAITALL):
                connection.sendall(np.add(operands[0], operands[1], out=out).data)


if __name__ == "__main__":
    _serve_bare_tcp(int(sys.argv[1]))
