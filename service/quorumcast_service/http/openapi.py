"""The parts of the OpenAPI document that FastAPI cannot see: bodies that routes read themselves."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from quorumcast.data.options import ReadOptions
from quorumcast_service.http.bodies import table_field
from quorumcast_service.http.problems import Problem

_REFERENCE = "#/components/schemas/{model}"
_FILE = {"type": "string", "format": "binary", "description": "CSV, TSV, Excel or Parquet."}
_declared: dict[str, type[BaseModel]] = {"Problem": Problem, "ReadOptions": ReadOptions}
_forms: set[str] = set()


def accepts(
    schema: type[BaseModel], example: dict[str, Any] | None, *, form: bool = False
) -> dict[str, Any]:
    """`openapi_extra` for a route that takes JSON like `example`, a form with a file, or both."""
    _declared[schema.__name__] = schema
    reference = {"$ref": _REFERENCE.format(model=schema.__name__)}
    content: dict[str, Any] = {}
    if example is not None:
        content["application/json"] = {"schema": reference, "example": example}
    if form:
        _forms.add(schema.__name__)
        content["multipart/form-data"] = {"schema": {"$ref": reference["$ref"] + "Form"}}
    required = any(field.is_required() for field in schema.model_fields.values())
    return {"requestBody": {"required": required, "content": content}}


def complete_openapi(app: FastAPI) -> None:
    """Add the declared schemas and the bearer key to `app`'s document, when it is first read."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        if "security" not in document:
            document["security"] = [{"key": []}, {}]
            components = document["components"]
            components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            components["schemas"] |= _schemas()
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _schemas() -> dict[str, Any]:
    models = [(model, "validation") for model in _declared.values()]
    schemas = models_json_schema(models, ref_template=_REFERENCE)[1]["$defs"]  # type: ignore[arg-type]
    reading = schemas.pop("ReadOptions")["properties"]
    return {**schemas} | {
        f"{name}Form": _as_form(schemas[name], reading) for name in sorted(_forms)
    }


def _as_form(schema: dict[str, Any], reading: dict[str, Any]) -> dict[str, Any]:
    table = table_field(schema["properties"])
    fields = {name: field for name, field in schema["properties"].items() if name != table}
    required = [name for name in schema.get("required", ()) if name != table]
    return schema | {
        "title": f"{schema['title']}Form",
        "properties": {"file": _FILE, **fields, **reading},
        "required": ["file", *required],
    }
