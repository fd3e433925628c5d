"""The files in deploy/, each judged by the program that reads it. Nothing here starts a container."""

import contextlib
import getpass
import grp
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from tensorpost_service.settings import Settings
from tests.s3 import FLAGS, free_port

pytestmark = pytest.mark.servers
DEPLOY = Path(__file__).parents[2] / "deploy"


def run(*command, env=None, **options):
    env = {"PATH": os.environ["PATH"], **(env or {})}
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=60, **options)


def output(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_are_settings(variables):
    ours = {name.removeprefix("TENSORPOST_").lower() for name in variables if name.startswith("TENSORPOST_")}
    assert ours and ours <= Settings.model_fields.keys()


def test_compose_has_one_server_by_default_and_replicas_in_a_profile():
    def services(*flags):
        text = output(*compose, *flags, "config", "--format", "json", env={"TENSORPOST_API_KEY": "made-up-key"})
        return json.loads(text)["services"]

    compose = "docker-compose", "--file", DEPLOY / "compose/compose.yaml"
    assert list(services()) == ["server"]
    scaled = services("--profile", "replicas")
    assert scaled.keys() == {"server", "replica", "balancer", "s3", "prometheus"}
    replica, s3 = scaled["replica"]["environment"], scaled["s3"]
    assert replica["AWS_SECRET_ACCESS_KEY"] == s3["environment"]["AWS_SECRET_ACCESS_KEY"] == "made-up-key"
    assert replica["AWS_ACCESS_KEY_ID"] == s3["environment"]["AWS_ACCESS_KEY_ID"]
    # The store's tests run this very release, with these flags.
    assert s3["image"].partition(":")[2] in output("weed", "version").split() and set(FLAGS) <= set(s3["command"])
    assert_are_settings(replica)
    assert Path(scaled["server"]["build"]["context"], "Dockerfile").is_file()
    volumes = [volume for service in scaled.values() for volume in service.get("volumes", [])]
    assert all(Path(volume["source"]).is_file() for volume in volumes if volume["type"] == "bind")
    assert "TENSORPOST_API_KEY" in run(*compose, "config").stderr


def test_nginx_takes_its_configuration(tmp_path):
    text = (DEPLOY / "compose/nginx.conf").read_text()
    (tmp_path / "nginx.conf").write_text(text.replace("listen 8080", f"listen 127.0.0.1:{free_port()}"))
    settings = f"pid {tmp_path}/pid; user {getpass.getuser()} {grp.getgrgid(os.getgid()).gr_name};"
    output("nginx", "-t", "-e", "stderr", "-c", tmp_path / "nginx.conf", "-g", settings)


@pytest.fixture
def kubectl(tmp_path):
    """A real API server on loopback, with no node to run pods on."""
    etcd, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    output("openssl", "genrsa", "-out", tmp_path / "key")
    (tmp_path / "tokens").write_text("made-up-token,admin,admin,system:masters\n")
    commands = [
        f"etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer}",
        f"kube-apiserver --etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 "
        f"--secure-port={port} --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens "
        "--service-cluster-ip-range=10.0.0.0/24 --service-account-issuer=test "
        "--service-account-key-file=key --service-account-signing-key-file=key",
    ]
    client = "kubectl", f"--server=https://127.0.0.1:{port}", "--token=made-up-token", "--insecure-skip-tls-verify"

    def kubectl(*arguments, **options):
        return run(*client, *arguments, env={"HOME": str(tmp_path)}, **options)

    with contextlib.ExitStack() as stack, (tmp_path / "log").open("w") as log:
        for command in commands:
            process = stack.enter_context(subprocess.Popen(command.split(), cwd=tmp_path, stdout=log, stderr=log))
            stack.callback(process.kill)
        deadline = time.monotonic() + 90
        while kubectl("get", "namespace", "default").returncode:
            assert time.monotonic() < deadline, (tmp_path / "log").read_text()[-3000:]
            time.sleep(0.5)
        yield kubectl


def test_kubernetes_takes_the_base_under_its_restricted_policy(kubectl):
    def apply(manifests):
        flags = "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--output=json"
        return kubectl("apply", *flags, "--filename=-", input=manifests)

    assert not kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted").returncode
    manifests = output("kustomize", "build", DEPLOY / "kubernetes")
    applied = apply(manifests)
    assert applied.returncode == 0, applied.stderr
    objects = {item["kind"]: item for item in json.loads(applied.stdout)["items"]}
    assert objects.keys() == {"ConfigMap", "Service", "Deployment", "HorizontalPodAutoscaler", "PodDisruptionBudget"}
    pod = objects["Deployment"]["spec"]["template"]
    assert objects["Service"]["spec"]["selector"] == pod["metadata"]["labels"]
    assert objects["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert_are_settings(
        [*objects["ConfigMap"]["data"], *(each["name"] for each in pod["spec"]["containers"][0]["env"])]
    )

    on_a_card = apply(output("kustomize", "build", DEPLOY / "kubernetes-gpu"))
    assert on_a_card.returncode == 0, on_a_card.stderr
    objects = {item["kind"]: item for item in json.loads(on_a_card.stdout)["items"]}
    [container] = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["limits"]["nvidia.com/gpu"] == "1" and container["image"].endswith("-cuda")
    assert objects["ConfigMap"]["data"]["TENSORPOST_DEVICE"] == "cuda" and "HorizontalPodAutoscaler" not in objects
    assert_are_settings(objects["ConfigMap"]["data"])

    assert "violate" in apply(manifests.replace("Escalation: false", "Escalation: true")).stderr
    assert "unknown field" in apply(manifests.replace("livenessProbe", "livelinessProbe")).stderr
