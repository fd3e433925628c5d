import ssl
import subprocess

import numpy as np
import pytest
from typer.testing import CliRunner

from tensorpost_service.cli import app
from tensorpost_service.settings import Settings
from tests.conftest import running_server
from tests.service import ADD, call, connect, head, output, problem, raw, wait_for

KEY = "a-made-up-key"
SITE = "https://app.example.com"
PREFLIGHT = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    environment = {"TENSORPOST_API_KEY": f"{KEY}\n", "TENSORPOST_ALLOW_ORIGIN": f"{SITE}:443,http://other.example.com"}
    with (
        running_server(tmp_path_factory.mktemp("keyed"), env=environment) as server,
        connect(server.url) as server.http,
    ):
        yield server


def test_the_key_guards_all_but_health_and_the_docs(keyed):
    for path in ("/healthz", "/readyz", "/docs", "/openapi.json", "/docs/static/swagger-ui.css"):
        assert keyed.http.get(path).status_code == 200
    for path in ("/v1/ops", "/v1/runtime", "/v1/tensors", "/metrics", "/v2/health/live", "/nowhere"):
        problem(reply := keyed.http.get(path), 401)
        assert reply.headers["www-authenticate"] == "Bearer"
    for wrong in (KEY, f"Basic {KEY}", f"Bearer {KEY}x", "Bearer", b"Bearer \xff"):
        problem(keyed.http.get("/v1/ops", headers={"authorization": wrong}), 401)
    headers = {"authorization": f"bearer {KEY}", "host": "proxy.example.com"}
    assert output(keyed.http.post("/v1/ops/add", json=ADD, headers=headers)).tolist() == [4, 6]


def test_the_key_is_checked_before_the_body_and_never_logged(keyed):
    with raw(keyed, head("/v1/ops/add", 2**29, extra="expect: 100-continue\r\n")) as connection:
        assert b" 401 " in connection.recv(100)
    headers = {"authorization": f"Bearer {KEY}", "x-request-id": "traced"}
    keyed.http.post(f"/v1/ops/add?key={KEY}", json=ADD, headers=headers)
    wait_for(lambda: "traced" in keyed.log_file.read_text())
    [entry] = [entry for entry in keyed.log() if entry.get("request_id") == "traced"]
    assert {"op": "add", "backend": "numpy", "status": 200}.items() <= entry.items()
    assert KEY not in keyed.log_file.read_text()


def test_a_named_site_gets_cors_and_keyless_preflights(keyed, strict):
    preflight = keyed.http.options("/v1/ops/add", headers=PREFLIGHT | {"origin": SITE})
    assert (preflight.status_code, preflight.headers["access-control-allow-headers"]) == (204, "authorization")
    problem(keyed.http.options("/v1/ops/add", headers=PREFLIGHT | {"origin": "https://else.example.com"}), 403)
    for server, status in ((keyed, 401), (strict, 200)):
        reply = server.http.post("/v1/ops/add", json=ADD, headers={"origin": SITE})
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (status, SITE)


def test_without_a_key_other_sites_are_refused(http, server_url):
    foreign = [{"origin": SITE}, {"origin": "null"}, {"origin": "http://127.0.0.1:1"}, {"sec-fetch-site": "cross-site"}]
    foreign += [{"host": host, "origin": f"http://{host}"} for host in ("rebound.example.com", "127.0.0.1.example.com")]
    for headers in foreign:
        problem(http.post("/v1/ops/add", json=ADD, headers=headers), 403)
    for headers in ({"origin": server_url}, {"host": "LOCALHOST:1"}, {"host": "[::1]:1"}):
        assert http.post("/v1/ops/add", json=ADD, headers=headers).status_code == 200


def test_tls(start_server, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    server = start_server("--tls-cert", certificate, "--tls-key", key)
    x = np.arange(2_000_000, dtype=np.int32)
    with connect(server.url, verify=ssl.create_default_context(cafile=certificate)) as http:
        assert server.url.startswith("https://") and (output(http.post("/v1/ops/neg", content=call(x=x))) == -x).all()


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        (["--host", "0.0.0.0"], "--no-auth"),
        (["--api-key", " "], "--api-key: the key is empty"),
        (["--max-body", "lots"], "--max-body: expected a size"),
        (["--workers", "0"], "--workers"),
        (["--allow-origin", "*"], "--allow-origin: expected a site"),
        (["--tls-cert", "absent.pem"], "--tls-cert"),
    ],
)
def test_bad_flags_are_refused_before_listening(flags, hint, monkeypatch):
    monkeypatch.setattr(
        "tensorpost_service.server.workers.serve", lambda settings: pytest.fail("it would have listened")
    )
    result = CliRunner().invoke(app, ["serve", *flags])
    assert result.exit_code == 2 and hint in result.output


def test_settings_come_from_flags_and_then_variables(monkeypatch):
    for name, value in {"MAX_BODY": "1.5 MiB", "WORKERS": "3", "PORT": "tcp://10.0.0.1:80", "NO_AUTH": "1"}.items():
        monkeypatch.setenv(f"TENSORPOST_{name}", value)
    settings = Settings(workers="2", host="0.0.0.0")
    assert (settings.max_body, settings.max_result, settings.workers, settings.port) == (3 * 2**19, 3 * 2**19, 2, 8000)
