"""What `scripts/check-ray` runs, once it has closed off the network."""

import contextlib
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import ray
import yaml
from ray import serve
from ray.cluster_utils import Cluster
from ray.serve.context import _get_global_client

from tensorpost import Client, ProgramBuilder
from tests.s3 import BUCKET, S3Server

KEY = "made-up-key"
CALLERS = 3, 7  # just under what one replica takes at once, and two
ROUNDS, ROUND_SECONDS, PATIENCE_SECONDS = 3, 3, 90
ROWS, WIDTH, LAYERS = 256, 1024, 8

RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)).astype(np.float32)
STATE = RNG.standard_normal((ROWS, WIDTH), np.float32)


def program() -> dict[str, Any]:
    """Much arithmetic for few bytes, so that replicas are the limit and not Ray's proxy."""
    p = ProgramBuilder()
    x = p.placeholder("state", "float32", [ROWS, WIDTH])
    for _ in range(LAYERS):
        x = p.ops.tanh(x @ WEIGHTS)
    return p.build(y=x[0] + p.placeholder("tag", "float32", []))


def expected() -> Any:
    row = STATE[0].astype(np.float64)
    for _ in range(LAYERS):
        row = np.tanh(row @ WEIGHTS)
    return row


def load(client: Client, until: Callable[[], bool], callers: int = CALLERS[-1]) -> tuple[int, float]:
    """Call the program until told to stop, check every result, and return the count of calls and their rate."""
    started = time.monotonic()

    def inputs() -> Iterator[dict[str, Any]]:
        tag = 0
        while not until():
            assert time.monotonic() < started + PATIENCE_SECONDS, "the cluster did not get there in time"
            yield {"state": {"ref": "state"}, "tag": tag % 100}
            tag += 1

    results = client.map_program("layers", inputs(), concurrency=callers)
    rate = len(results) / (time.monotonic() - started)
    tags = np.arange(len(results))[:, None] % 100
    np.testing.assert_allclose([result["y"] for result in results], expected() + tags, atol=1e-3)
    return len(results), rate


def after(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


def throughput(client: Client) -> float:
    """With the better number of callers: too few leave a replica idle, and too many keep Ray's proxy busy."""
    load(client, after(3))
    return max(
        statistics.median(load(client, after(ROUND_SECONDS), callers)[1] for _ in range(ROUNDS)) for callers in CALLERS
    )


def replicas() -> list[dict[str, Any]]:
    details = _get_global_client().get_serve_details()["applications"]["tensorpost"]["deployments"]["Tensorpost"]
    return [replica for replica in details["replicas"] if replica["state"] == "RUNNING"]


def is_running(wanted: dict[str, Any]) -> bool:
    return any(replica["replica_id"] == wanted["replica_id"] for replica in replicas())


def resident_mib(replica: dict[str, Any]) -> int:
    return int(Path(f"/proc/{replica['pid']}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20


def deploy(address: str, max_replicas: int) -> None:
    """`serve run` on the real file, with a cap on the replicas, and one proxy since the nodes share their ports."""
    config = yaml.safe_load(Path("deploy/ray/serve.yaml").read_text()) | {"proxy_location": "HeadOnly"}
    config["applications"][0]["deployments"][0]["autoscaling_config"]["max_replicas"] = max_replicas
    (path := Path.home() / "serve.yaml").write_text(yaml.safe_dump(config))
    command = [str(Path(sys.executable).with_name("serve")), "run", str(path), "--non-blocking", "--address", address]
    started = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert started.returncode == 0, started.stderr
    late = after(PATIENCE_SECONDS)
    while (status := serve.status().applications["tensorpost"]).status != "RUNNING":
        assert status.status != "DEPLOY_FAILED" and not late(), status
        time.sleep(0.5)


def check(address: str, client: Client) -> None:
    deploy(address, max_replicas=1)
    (first,) = replicas()
    idle = resident_mib(first)
    client.put_tensor("state", STATE)
    client.put_program("layers", program())
    one = throughput(client)
    print(f"one replica: {one:.1f} calls a second, or {one * 2 * ROWS * WIDTH**2 * LAYERS / 1e9:.0f} GFLOP/s")
    print(f"its memory, Ray's worker included: {idle} MiB idle, {resident_mib(first)} MiB after the load")

    deploy(address, max_replicas=2)
    load(client, until=lambda: len(replicas()) == 2)
    assert len({replica["node_id"] for replica in replicas()}) == 2
    assert is_running(first)
    print("under load, the autoscaler added a replica on the other node")
    two = throughput(client)
    print(f"two replicas: {two:.1f} calls a second, {two / one:.2f} times one")

    threading.Timer(2, os.kill, [first["pid"], signal.SIGKILL]).start()
    calls, _ = load(client, until=lambda: not is_running(first))
    print(f"a replica was killed under load, and all {calls} results came back right")
    load(client, after(1))
    np.testing.assert_array_equal(client.get_tensor("state"), STATE)
    print("the tensor and the program, put through the killed replica, run on another")


def main() -> None:
    if os.environ.get("RAY_USAGE_STATS_ENABLED") != "0" or Path("/proc/net/route").read_text().count("\n") > 1:
        sys.exit("Run scripts/check-ray, which keeps Ray off the network.")
    with contextlib.ExitStack() as stack:
        s3 = S3Server(Path.home() / "s3")
        s3.start()
        stack.callback(s3.stop)
        os.environ |= s3.environment | {"TENSORPOST_API_KEY": KEY, "TENSORPOST_STORE": f"s3://{BUCKET}/store"}
        cluster = Cluster()
        stack.callback(cluster.shutdown)
        for _ in range(2):
            cluster.add_node(num_cpus=1, memory=2**32, object_store_memory=2**28, include_dashboard=False)
        ray.init(address=cluster.address, log_to_driver=False, logging_level="error")
        stack.callback(ray.shutdown)
        check(cluster.address, Client("http://127.0.0.1:8000", KEY))


if __name__ == "__main__":
    main()
