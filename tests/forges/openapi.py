"""Holds the stand-in for GitHub, and all that is sent to it, to GitHub's OpenAPI description."""

import json
import os
from functools import cache
from pathlib import Path

from tests.support.needs import need

_ANYWHERE = (304, 401, 403, 404, 429)
"""GitHub's docs give these for the whole API, and the description lists them only here and there."""
_BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False}


@cache
def description():
    file = os.environ.get("GITHUB_OPENAPI")
    need(file, "GitHub's OpenAPI description, which `make test-forges` installs")
    return json.loads(Path(file).read_bytes())


def _resolved(part):
    while "$ref" in part:
        _, *names = part["$ref"].split("/")
        part = description()
        for name in names:
            part = part[name]
    return part


def _plain(part):
    """As JSON Schema, with no references."""
    if isinstance(part, list):
        return [_plain(each) for each in part]
    if not isinstance(part, dict):
        return part
    if isinstance(part.get("$ref"), str):
        return _plain_at(part["$ref"])
    plain = {name: _plain(value) for name, value in part.items() if name != "example"}
    if part.get("nullable") is not True:
        return plain
    if "type" not in part:
        return {"anyOf": [plain, {"type": "null"}]}
    return (
        plain | {"type": [part["type"], "null"]} | ({"enum": [*part["enum"], None]} if "enum" in part else {})
    )


@cache
def _plain_at(reference):
    return _plain(_resolved({"$ref": reference}))


def _validator(schema):
    from jsonschema import Draft4Validator

    return Draft4Validator(schema)


class Undescribed(AssertionError):
    pass


def _completed(schema, given):
    """With a blank for each required field that the stand-in has no use for. A field of its own is refused."""
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        for choice in choices:
            try:
                if _validator(choice).is_valid(whole := _completed(choice, given)):
                    return whole
            except Undescribed:
                continue
        raise Undescribed(f"no choice fits {given}")
    for part in schema.get("allOf", ()):
        properties = schema.get("properties", {}) | part.get("properties", {})
        schema = schema | {
            "properties": properties,
            "required": schema.get("required", []) + part.get("required", []),
        }
    if isinstance(given, list):
        return [_completed(schema.get("items", {}), each) for each in given]
    if not isinstance(given, dict):
        return given
    fields = schema.get("properties", {})
    if unknown := given.keys() - fields.keys():
        raise Undescribed(f"{schema.get('title')} has no field {sorted(unknown)}")
    blanks = {name: _blank(fields[name]) for name in schema.get("required", ()) if name not in given}
    return blanks | {name: _completed(fields[name], value) for name, value in given.items()}


def _blank(schema):
    kind = schema.get("type")
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return _blank(choices[-1])
    if isinstance(kind, list) or kind == "null":
        return None
    if "enum" in schema:
        return schema["enum"][0]
    return [] if kind == "array" else _BLANKS[kind] if kind in _BLANKS else _completed(schema, {})


class Operation:
    def __init__(self, method, path):
        self._described = described = description()["paths"][path][method.lower()]
        parameters = map(_resolved, described.get("parameters", ()))
        self._query = {each["name"]: _plain(each["schema"]) for each in parameters if each["in"] == "query"}
        self._body = _schema_of(described.get("requestBody", {}))
        self._replies = {}

    def check_request(self, query, body):
        for name, text in query.items():
            if name not in self._query:
                raise Undescribed(f"there is no parameter {name}")
            _validator(self._query[name]).validate(
                int(text) if self._query[name]["type"] == "integer" else text
            )
        if body or self._body:
            _validator(self._body).validate(body)
            if unknown := body.keys() - self._body["properties"].keys():
                raise Undescribed(f"the body has no field {sorted(unknown)}")

    def reply(self, status, given):
        """The whole reply, once it is seen to be valid."""
        if str(status) not in self._described["responses"]:
            if status not in _ANYWHERE:
                raise Undescribed(f"{status} is not among its answers")
            return given
        if isinstance(given, bytes) or not (schema := self._schema(status)):
            return given
        if isinstance(given, list):
            return [self._whole(status, schema["items"], each) for each in given]
        return self._whole(status, schema, given)

    @cache  # noqa: B019 - operations live as long as the process
    def _schema(self, status):
        return _schema_of(self._described["responses"][str(status)])

    def _whole(self, status, schema, given):
        if (key := (status, repr(given))) not in self._replies:
            whole = _completed(schema, given)
            _validator(schema).validate(whole)
            self._replies[key] = whole
        return self._replies[key]


def _schema_of(part):
    return _plain(_resolved(part).get("content", {}).get("application/json", {}).get("schema", {}))


operation = cache(Operation)
