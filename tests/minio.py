"""A real MinIO on loopback, with made-up keys, for the tests and checks that need S3."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import httpx

BUCKET = "tensorpost"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class MinIO:
    """`environment` is what a client needs. Its endpoint and keys keep the client from looking anywhere else."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.address = f"127.0.0.1:{free_port()}"
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_ACCESS_KEY_ID": "made-up-user",
            "AWS_SECRET_ACCESS_KEY": "made-up-secret",
            "AWS_REGION": "us-east-1",
        }
        (folder / "data" / BUCKET).mkdir(parents=True)

    def start(self) -> None:
        assert shutil.which("minio"), "minio is not on PATH: .ci/install-tools installs it"
        settings = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": self.environment["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self.environment["AWS_SECRET_ACCESS_KEY"],
            **dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off"),
        }
        command = ["minio", "server", "--quiet", "--address", self.address, str(self.folder / "data")]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, env=settings, stdout=log, stderr=log)
        for _ in range(600):
            with contextlib.suppress(httpx.TransportError):
                if httpx.get(f"http://{self.address}/minio/health/cluster", trust_env=False).is_success:
                    return
            time.sleep(0.1)
        self.stop()
        raise TimeoutError((self.folder / "log").read_text())

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
