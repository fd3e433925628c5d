"""The OpenAPI document. Routes read their own bodies, so their schemas are described here and enforce nothing."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import FastAPI, Path, Response

from .schemas import QUERY, SCHEMAS, ref

INTRODUCTION = (
    "POST tensors, get results. A body is JSON or msgpack; msgpack carries a tensor's `data` as bytes, and is far "
    "faster for large ones. Each example runs as it stands, from the top down. Errors are RFC 9457 problems."
)


def _path(description: str, example: str) -> Any:
    return Path(description=description, openapi_examples={example: {"value": example}})


OperatorName = Annotated[str, _path("An operator's name or alias.", "add")]
TensorName = Annotated[str, _path("1 to 200 of `A-Z a-z 0-9 . _ -`, not starting with a dot.", "example")]
ProgramName = TensorName
ModelName = Annotated[str, _path("A stored program, or else an operator.", "add")]
ModelVersion = Annotated[str, _path("Always 1.", "1")]

_PROBLEM = {"description": "A problem.", "content": {"application/problem+json": {"schema": ref("Problem")}}}


def _content(schema: str) -> dict[str, Any]:
    if schema not in SCHEMAS:
        return {schema: {"schema": {"type": "string"}}}
    example = {"example": SCHEMAS[schema]["examples"][0]} if "examples" in SCHEMAS[schema] else {}
    other = "application/octet-stream" if schema.startswith("V2") else "application/msgpack"
    return {"application/json": {"schema": ref(schema)} | example, other: {}}


def documented(
    reply: str | None, body: str | None = None, query: Sequence[str] = (), *, public: bool = False
) -> dict[str, Any]:
    """The options of a route. `reply` and `body` name schemas; `reply` may also be a media type, or None for 204."""
    extra: dict[str, Any] = {} if public else {"security": [{}, {"key": []}]}
    if query:
        extra["parameters"] = [{"name": name, "in": "query", **QUERY[name]} for name in query]
    if body:
        extra["requestBody"] = {"required": True, "content": _content(body)}
    success = {200: {"description": "Done.", "content": _content(reply)}} if reply else {}
    return {
        "status_code": 200 if reply else 204,
        "response_model": None,
        "response_class": Response,
        "responses": success | {"default": _PROBLEM},
        "openapi_extra": extra,
        "generate_unique_id_function": lambda route: route.name,
    }


def complete(app: FastAPI) -> None:
    """Give the app's document the schemas that its routes refer to."""
    generate = app.openapi
    components = {"schemas": SCHEMAS, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
    app.openapi = lambda: generate() | {"components": components}  # type: ignore[method-assign]
