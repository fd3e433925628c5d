import os
import shutil
import subprocess
import sys

import pytest

from tensorpost_kernels.core.registry import OPERATORS
from tests.service import ADD, connect, problem
from tests.service.routes.contract import Contract


@pytest.fixture(scope="module")
def contract(http):
    return Contract(http)


def test_every_example_runs_from_the_top_down_and_fits_its_types(start_server):
    with connect(start_server().url) as http:
        contract = Contract(http)
        paths = contract.document["paths"]
        operations = [(method, path, operation) for path in paths for method, operation in paths[path].items()]
        assert len(operations) >= 30
        for method, path, operation in sorted(operations, key=lambda entry: entry[0] == "delete"):
            parameters = operation.get("parameters", [])
            values = {
                each["name"]: next(iter(each["examples"].values()))["value"]
                for each in parameters
                if each["in"] == "path"
            }
            query = {each["name"]: each["example"] for each in parameters if "example" in each}
            body = None
            if "requestBody" in operation:
                content = operation["requestBody"]["content"]["application/json"]
                contract.validate(body := content["example"], content["schema"])
            reply = http.request(method, path.format(**values), params=query, json=body)
            assert str(reply.status_code) in operation["responses"], (method, path, reply.text)
            contract.check(reply, path)


def test_every_operator_s_description_fits_its_type(http, contract):
    for name in OPERATORS.keys() & {entry["name"] for entry in http.get("/v1/ops").json()["ops"]}:
        contract.check(http.get(f"/v1/ops/{name}"), "/v1/ops/{op}")


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("add?data=base64", ADD),
        ("add", ADD | {"store": {"out": "typed"}}),
        ("log", {"inputs": {"x": [0.0, -1.0]}}),
        ("split", {"inputs": {"x": [1, 2]}, "attrs": {"num": 2}}),
        ("reorder", {"inputs": {"x": [[0.0, 2.0]]}, "attrs": {"format": "csr"}}),
        ("flatten/infer", {"inputs": {"x": {"dtype": "int8", "shape": [2, "n", 3]}}}),
        ("add/verify", ADD | {"candidate": {"out": [4]}}),
        ("log/verify", {"inputs": {"x": [0.0, 2.0]}, "candidate": {"out": ["NaN", 0]}, "maps": True}),
        ("less/verify", ADD | {"candidate": {"out": [True, False]}}),
        ("split/verify", {"inputs": {"x": [1, 2]}, "attrs": {"num": 2}, "candidate": {"out": [[1], [3]]}}),
        ("split/cases?count=12&shape=4,6", None),
    ],
)
def test_replies_with_rarer_fields_fit_their_types(http, contract, path, body):
    reply = http.request("POST" if body else "GET", f"/v1/ops/{path}", json=body)
    assert reply.status_code == 200, reply.text
    contract.check(reply, "/".join(["/v1/ops/{op}", *reply.url.path.split("/")[4:]]))


def test_problems_fit_their_type(http, contract):
    for route in ("/v1/ops/{op}", "/v2/models/{name}/infer"):
        reply = http.post(route.format(op="add", name="add"), json={"input": 1})
        assert problem(reply, 422)["field"] == "input"
        contract.check(reply, route)


@pytest.mark.parametrize("document", [{}, {"status": 1}, {"status": "alive", "undocumented": 1}])
def test_the_check_of_types_can_fail(contract, document):
    with pytest.raises(ValueError):
        contract.validate(document, {"$ref": "#/components/schemas/Health"})


@pytest.mark.peers
def test_schemathesis_finds_no_500_and_no_undocumented_reply(start_server, tmp_path):
    server = start_server("--max-result", "16MiB", "--max-work", "1e9")
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = (
        f"--checks {checks} --seed 1 --max-examples 15 --phases examples,coverage,fuzzing --suppress-health-check all"
    )
    command = [shutil.which("schemathesis", path=os.path.dirname(sys.executable)), "run", f"{server.url}/openapi.json"]
    result = subprocess.run([*command, *options.split()], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout[-6000:]
    assert sum(entry.get("status") == 200 for entry in server.log()) > 100


@pytest.mark.servers
def test_an_example_runs_from_the_docs_page_in_a_browser(server_url, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "no Chromium on PATH"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"]).new_page()
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(server_url)
        block = page.locator("#operations-operators-run_operator")
        block.locator(".opblock-summary-control").click()
        block.get_by_role("button", name="Execute").click()
        expect(block.locator(".live-responses-table .response .response-col_status")).to_have_text("200")
        expect(block.locator(".live-responses-table")).to_contain_text("36")
        page.screenshot(path=tmp_path / "docs.png", full_page=True)
    assert all(url.startswith((server_url, "data:")) for url in requested)
