"""The application as others mount it, extend it, or put it behind a proxy."""

import asyncio
import re

import httpx
import pytest
from fastapi import APIRouter, HTTPException

from tensorpost_kernels.runtime import machine
from tensorpost_service.app import create_app
from tensorpost_service.settings import Settings
from tests.service import ADD, problem


@pytest.fixture
def app(tmp_path):
    return create_app(Settings(store=str(tmp_path), api_key="secret", threads=machine.threads()))


def ask(app, method, path, key="secret", **options):
    async def request():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http:
            return await http.request(method, path, headers={"authorization": f"Bearer {key}"}, **options)

    return asyncio.run(request())


def test_added_routes_answer_behind_the_key(app):
    router = APIRouter(prefix="/docs")

    @router.post("/double")
    def double(numbers: list[int]):
        return [2 * number for number in numbers]

    @app.put("/v1/ops/{name}")
    def missing(name: str):
        raise HTTPException(404, f"no {name}")

    app.include_router(router)
    reply = ask(app, "POST", "/docs/double", json=[1, 2])
    assert reply.json() == [2, 4] and reply.headers["x-request-id"]
    problem(ask(app, "POST", "/docs/double", key="wrong", json=[1]), 401)
    assert ask(app, "PUT", "/v1/ops/add").json() == {"detail": "no add"}
    assert ask(app, "POST", "/v1/ops/add", json=ADD).is_success
    schemas = ask(app, "GET", "/openapi.json").json()["components"]["schemas"]
    assert {"Tensor", "HTTPValidationError"} <= schemas.keys()


def test_what_no_route_takes_is_still_a_problem(app):
    problem(ask(app, "GET", "/nothing"), 404, "unknown_route")
    problem(ask(app, "GET", "/healthz%0A"), 404, "unknown_route")
    problem(ask(app, "GET", "/docs/static/nothing.js"), 404, "unknown_route")
    problem(ask(app, "DELETE", "/v1/ops/add"), 405)
    problem(ask(app, "POST", "/docs"), 405)


def test_the_docs_page_keeps_within_a_proxy_s_path(app):
    async def proxy(scope, receive, send):
        assert scope["path"].startswith("/team/")
        await app(scope | {"path": scope["path"].removeprefix("/team")}, receive, send)

    page = ask(proxy, "GET", "/team/docs", key="none")
    links = re.findall(r"""(?:href=|src=|url: )["']([^"']+)""", page.text)
    assert len(links) == 4 and all(ask(proxy, "GET", page.url.join(link), key="none").is_success for link in links)
    [server] = ask(proxy, "GET", "/team/openapi.json").json()["servers"]
    assert page.url.join(server["url"]).path == "/team/"
