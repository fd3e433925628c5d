"""The OpenAPI document, made from the types in `documents` that each route names."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any, get_type_hints

from fastapi import FastAPI, Path, Response
from fastapi.routing import APIRoute

from tensorpost_tensors.errors import InvalidRequest, quote
from tensorpost_tensors.names import suggest

from .documents.common import Problem
from .documents.schema import COMPONENTS, EXAMPLES, Schema, schema_of

INTRODUCTION = (
    "POST tensors, get results. A body is JSON or msgpack; msgpack carries a tensor's `data` as bytes, and is far "
    "faster for large ones. Each example runs as it stands, from the top down. Errors are RFC 9457 problems."
)
_MSGPACK = ("application/msgpack",)
_STRICT_QUERY = "x-strict-query"


def _path(description: str, example: str) -> Any:
    return Path(description=description, openapi_examples={example: {"value": example}})


OperatorName = Annotated[str, _path("An operator's name or alias.", "add")]
TensorName = Annotated[str, _path("1 to 200 of `A-Z a-z 0-9 . _ -`, not starting with a dot.", "example")]
ProgramName = TensorName
ModelName = Annotated[str, _path("A stored program, or else an operator.", "add")]
ModelVersion = Annotated[str, _path("Always 1.", "1")]


def documented(
    reply: object,
    body: object = None,
    query: Any = None,
    *,
    strict_query: bool = False,
    public: bool = False,
    reply_types: Sequence[str] = _MSGPACK,
    body_types: Sequence[str] = _MSGPACK,
    problem_type: str = "application/problem+json",
) -> dict[str, Any]:
    """The options of a route, given the types of its reply (None for a 204), its body and its query.

    `reply_types` and `body_types` are the media types besides JSON, and a reply of `str` comes only in those.
    With `strict_query` any other query parameter is refused, for routes where an ignored filter gives a wrong answer.
    """
    extra: dict[str, Any] = {} if public else {"security": [{}, {"key": []}]}
    if query:
        hints = get_type_hints(query, include_extras=True)
        extra["parameters"] = [_parameter(name, kind, name in query.__required_keys__) for name, kind in hints.items()]
    if strict_query:
        extra[_STRICT_QUERY] = True
    if body:
        extra["requestBody"] = {"required": True, "content": _content(body, body_types)}
    success = {200: {"description": "Done.", "content": _content(reply, reply_types)}} if reply else {}
    failure = {"description": "A problem.", "content": {problem_type: {"schema": schema_of(Problem)}}}
    return {
        "status_code": 200 if reply else 204,
        "response_model": None,
        "response_class": Response,
        "responses": success | {"default": failure},
        "openapi_extra": extra,
        "generate_unique_id_function": lambda route: route.name,
    }


def _parameter(name: str, kind: object, required: bool) -> Schema:
    schema = schema_of(kind)
    shown = {"description": schema.pop("description", "")}
    if examples := schema.pop("examples", None):
        shown["example"] = examples[0]
    return {"name": name, "in": "query", "required": required, "schema": schema, **shown}


def _content(kind: object, other_types: Sequence[str]) -> Schema:
    example = {"example": EXAMPLES[kind]} if kind in EXAMPLES else {}
    as_json = {} if kind is str else {"application/json": {"schema": schema_of(kind)} | example}
    return as_json | {media_type: {} for media_type in other_types}


def check_query(route: APIRoute, given: Collection[str]) -> None:
    """Refuse the query parameters that a route with `strict_query` does not know."""
    extra = route.openapi_extra or {}
    if extra.get(_STRICT_QUERY):
        known = [parameter["name"] for parameter in extra.get("parameters", ())]
        for name in given:
            if name not in known:
                detail = f"unknown query parameter {quote(name)}. {suggest(name, known)}"
                raise InvalidRequest(detail.strip(), name[:100], code="unknown_name")


def complete(app: FastAPI) -> None:
    """Give the app's document the schemas that our routes refer to, beside those of any routes added to it."""
    generate = app.openapi

    def completed() -> dict[str, Any]:
        document = generate()
        components = document.setdefault("components", {})
        components.setdefault("schemas", {}).update(COMPONENTS)
        components.setdefault("securitySchemes", {})["key"] = {"type": "http", "scheme": "bearer"}
        return document

    app.openapi = completed  # type: ignore[method-assign]
