"""From a type to its JSON Schema, and the annotations that add to one."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec import Meta

from tensorpost_tensors.names import Names

T = TypeVar("T")
Schema = dict[str, Any]

COMPONENTS: dict[str, Schema] = {}
"""The schema of each named type that `schema_of` has met."""
EXAMPLES: dict[object, object] = {}


def schema_of(kind: object) -> Schema:
    [schema], named = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
    for name, component in named.items():
        if COMPONENTS.setdefault(name, component) != component:
            raise TypeError(f"two documents are named {name}")
    return schema


def about(description: str, **keywords: object) -> Meta:
    """For `Annotated`: a description, and any other keywords of JSON Schema."""
    return Meta(description=description, extra_json_schema=keywords)


def any_of(*kinds: object) -> Meta:
    """For `Annotated[Any, ...]`: a union of several kinds of map or of list, which msgspec does not allow as a type."""
    return Meta(extra_json_schema={"anyOf": [schema_of(kind) for kind in kinds]})


def example(document: object) -> Callable[[T], T]:
    """Give a request's type the example that `/docs` offers to run."""

    def note(kind: T) -> T:
        EXAMPLES[kind] = document
        return kind

    return note


def keys_of(request: type) -> Names:
    """The keys that a request may have."""
    return Names("request key", request.__annotations__)
