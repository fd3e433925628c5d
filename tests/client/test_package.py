"""The client's surface: its exports, its generated methods and its imports."""

import subprocess
import sys

import numpy as np
import safetensors.numpy

import tensorpost
from scripts.generate_client import FOLDER, generate
from tensorpost import Client


def test_the_public_names():
    errors = "Forbidden InvalidRequest MalformedBody NotFound PreconditionFailed StoreFull TooLarge Unauthorized"
    errors += " TensorpostError Unavailable"
    others = "AsyncClient Client ConnectionFailed Formatted Outputs ProgramBuilder Ref Value Verdict"
    public = {name for name in vars(tensorpost) if not name.startswith("_")}
    assert public == {*errors.split(), *others.split()} == set(tensorpost.__all__) - {"__version__"}


def test_the_generated_methods_are_fresh():
    stale = [name for name, text in generate().items() if (FOLDER / name).read_text(encoding="utf-8") != text]
    assert not stale, "run: python scripts/generate_client.py"


WITHOUT_LINUX = """
import asyncio, ctypes, mmap, os, select, socket, ssl, sys, urllib.request
import httpx, ml_dtypes, msgspec, numpy

sys.platform = "win32"
absent = "fcntl resource termios pwd grp uvloop onnx tensorpost_kernels tensorpost_service"
sys.modules.update(dict.fromkeys(absent.split()))
for module, names in [
    (os, "fork register_at_fork splice sched_yield sched_getaffinity"),
    (select, "poll epoll"),
    (mmap, "MADV_HUGEPAGE MAP_PRIVATE PROT_READ"),
    (socket, "TCP_CONGESTION SO_RCVLOWAT"),
]:
    for name in names.split():
        vars(module).pop(name, None)
ctypes.CDLL = None

import tensorpost

x = numpy.ones(1_000_000, "float32")
assert (tensorpost.Client(sys.argv[1]).ops.neg(x) == -1).all()
assert (asyncio.run(tensorpost.AsyncClient(sys.argv[1]).ops.neg(x)) == -1).all()
"""


def test_the_client_needs_nothing_that_only_linux_or_the_server_has(server_url):
    subprocess.run([sys.executable, "-c", WITHOUT_LINUX, server_url], check=True)


def test_a_list_follows_every_page(start_server, monkeypatch):
    client = Client(start_server().url)
    names = [client.put_tensor(f"w{index}", index).name for index in range(5)]
    send, paths = client._send, []

    def in_pages_of_two(method, path, *args, **options):
        paths.append(path)
        return send(method, f"{path}{'&' if '?' in path else '?'}limit=2", *args, **options)

    monkeypatch.setattr(client, "_send", in_pages_of_two)
    assert [ref.name for ref in client.list_tensors()] == names and len(paths) == 3


def test_the_upload_command(server_url, tmp_path):
    def upload(contents):
        (tmp_path / "file").write_bytes(contents)
        command = [sys.executable, "-m", "tensorpost_service", "upload", tmp_path / "file", "--url", server_url]
        return subprocess.run([*command, "--prefix", "uploaded."], capture_output=True, text=True)

    whole = safetensors.numpy.save({"w": np.arange(4)})
    assert upload(whole).stdout == "Stored 1 tensor.\n"
    assert Client(server_url).get_tensor("uploaded.w").tolist() == [0, 1, 2, 3]
    cut = upload(whole[:-1])
    assert cut.returncode == 2 and "cut short" in cut.stderr and "Traceback" not in cut.stderr
