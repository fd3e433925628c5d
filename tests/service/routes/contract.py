"""Holding real replies to the OpenAPI document."""

import jsonschema_rs


class Contract:
    """A server's own document, made stricter: a key that a type does not name is a fault."""

    def __init__(self, http):
        self.document = http.get("/openapi.json").json()
        for schema in self.document["components"]["schemas"].values():
            schema["additionalProperties"] = False

    def validate(self, value, schema):
        jsonschema_rs.validate(schema | {"components": self.document["components"]}, value)

    def check(self, reply, route):
        """`route` is the path as the document has it, such as /v1/ops/{op}."""
        responses = self.document["paths"][route][reply.request.method.lower()]["responses"]
        response = responses[str(reply.status_code) if reply.is_success else "default"]
        if reply.content:
            content = response["content"][reply.headers["content-type"].partition(";")[0]]
            if "schema" in content:
                self.validate(reply.json(), content["schema"])
