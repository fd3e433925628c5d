import os
import shutil
import subprocess
import sys

import pytest

from tests.service import connect


def test_every_example_runs_from_the_top_down(start_server):
    with connect(start_server().url) as http:
        paths = http.get("/openapi.json").json()["paths"]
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
            body = (
                operation["requestBody"]["content"]["application/json"]["example"]
                if "requestBody" in operation
                else None
            )
            reply = http.request(method, path.format(**values), params=query, json=body)
            assert str(reply.status_code) in operation["responses"], (method, path, reply.text)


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
