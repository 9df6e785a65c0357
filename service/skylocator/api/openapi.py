"""The parts of the OpenAPI document that FastAPI cannot infer, because /localize reads its request itself."""

import json
from typing import Any

from fastapi import FastAPI

from skylocator.api.protocol import FORMATS
from skylocator.io.schemas import EventBody, Problem, Query, Summary
from skylocator.resources import EXAMPLE_JSON, EXAMPLE_XML

_FILE = {"type": "string", "format": "binary"}
_PROBLEMS = {
    400: "The body is not well-formed JSON, XML or gzip",
    401: "The token is missing or wrong",
    408: "The upload was too slow",
    413: "The body is past a size limit",
    422: "The trigger or an option is unusable",
    503: "The service is warming up or overloaded; see Retry-After",
}
RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "model": Summary,
        "content": {media: {"schema": _FILE} for kind, (media, _) in FORMATS.items() if kind != "json"},
    },
    **{status: {"model": Problem, "description": text} for status, text in _PROBLEMS.items()},
}


def describe_localize(app: FastAPI) -> None:
    """Add the options and bodies of /localize to the document, which FastAPI builds once and keeps."""
    document, xml = app.openapi(), EXAMPLE_XML.read_text()
    schema = EventBody.model_json_schema(ref_template="#/components/schemas/{model}")
    document["components"]["schemas"] |= schema.pop("$defs")
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    form = {"type": "object", "required": ["coinc"], "properties": {"coinc": _FILE, "psd": _FILE}}
    content = {
        "application/json": {"schema": schema, "example": json.loads(EXAMPLE_JSON.read_bytes())},
        "application/xml": {"schema": _FILE | {"description": "A LIGO-LW coinc.xml"}, "example": xml},
        "application/gzip": {"schema": _FILE | {"description": "JSON or coinc.xml, gzipped. GET /example gives one."}},
        "multipart/form-data": {"schema": form, "example": {"coinc": xml}},
    }
    document["paths"]["/localize"]["post"] |= {
        "parameters": [
            {"name": name, "in": "query", "description": option["description"], "schema": option}
            for name, option in Query.model_json_schema()["properties"].items()
        ],
        "requestBody": {"required": True, "content": content},
        "security": [{}, {"token": []}],
    }
