"""A real SeaweedFS on loopback, with made-up keys, for the tests and checks that need S3. Compose runs the same."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

BUCKET = "tensorpost"
FLAGS = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=1024", "-volume.max=0", "-s3"]
_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class S3Server:
    """`environment` is what a client needs. Its endpoint and keys keep the client from looking anywhere else."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ports = {name: free_port() for name in _PORTS}
        self.url = f"http://127.0.0.1:{self.ports['s3.port']}"
        self.environment = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "made-up-user",
            "AWS_SECRET_ACCESS_KEY": "made-up-secret",
            "AWS_REGION": "us-east-1",
        }
        folder.mkdir(parents=True, exist_ok=True)

    def start(self) -> None:
        from obstore.exceptions import BaseError
        from obstore.store import S3Store

        assert shutil.which("weed"), "weed is not on PATH: .ci/install-tools installs it"
        command = ["weed", "server", "-dir=.", *FLAGS, *(f"-{name}={port}" for name, port in self.ports.items())]
        command += ["-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-master.telemetry=false"]
        command += ["-master.electionTimeout=1s", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
        settings = {"PATH": os.environ["PATH"], "HOME": str(self.folder), **self.environment}
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, env=settings, stdout=log, stderr=log)
        for _ in range(900):
            with contextlib.suppress(BaseError):  # the first write makes the bucket, and waits for a volume
                S3Store(BUCKET, config=self.environment, client_options={"allow_http": True}).put("ready", b"!" * 5000)
                return
            time.sleep(0.1)
        self.stop()
        raise TimeoutError((self.folder / "log").read_text())

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
