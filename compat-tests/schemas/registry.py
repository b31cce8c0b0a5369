"""A plain client of the registry's REST API, and small schemas to give it."""

import http.client
import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from harness.broker import Broker
from harness.ports import HOST


class RefusedError(Exception):
    def __init__(self, status: int, body: Any):
        super().__init__(status, body)
        self.status, self.code, self.message = status, body["error_code"], body["message"]


class Registry:
    def __init__(self, broker: Broker, headers: Mapping[str, str] | None = None):
        self.port, self.prefix = broker.http_port, "/registry"
        self.headers = {"Content-Type": "application/vnd.schemaregistry.v1+json", **(headers or {})}

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}{self.prefix}"

    def raw(self, method: str, path: str, body: str | bytes | None = None) -> tuple[int, bytes]:
        connection = http.client.HTTPConnection(HOST, self.port, timeout=60)
        try:
            connection.request(method, self.prefix + path, body, self.headers)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def call(self, method: str, path: str, body: Any = None) -> Any:
        status, answer = self.raw(method, path, None if body is None else json.dumps(body))
        if status != 200:
            raise RefusedError(status, json.loads(answer))
        return json.loads(answer)

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def refusal(self, method: str, path: str, body: Any = None) -> RefusedError:
        try:
            answer = self.call(method, path, body)
        except RefusedError as refusal:
            assert str(refusal.code).startswith(str(refusal.status))
            return refusal
        raise AssertionError(f"{method} {path} is answered with {answer}")

    def code(self, method: str, path: str, body: Any = None) -> int:
        return int(self.refusal(method, path, body).code)

    def register(self, subject: str, schema: Mapping[str, Any], query: str = "") -> int:
        return int(
            self.call("POST", f"/subjects/{quote(subject, '')}/versions{query}", schema)["id"]
        )

    def problems(self, subject: str, schema: Mapping[str, Any]) -> list[str]:
        path = f"/compatibility/subjects/{subject}/versions?verbose=true"
        verdict = self.call("POST", path, schema)
        assert verdict["is_compatible"] == (not verdict["messages"])
        return list(verdict["messages"])


def avro(schema: Any, **extra: Any) -> dict[str, Any]:
    return {"schema": json.dumps(schema), **extra}


def record(name: str, *fields: str, **extra: Any) -> dict[str, Any]:
    """An Avro record of ints. A field that ends in a question mark has a default."""
    listed = [
        {"name": it.rstrip("?"), "type": "int"} | ({"default": 0} if it.endswith("?") else {})
        for it in fields
    ]
    return avro({"type": "record", "name": name, "fields": listed}, **extra)


def json_schema(schema: Any, **extra: Any) -> dict[str, Any]:
    return {"schemaType": "JSON", "schema": json.dumps(schema), **extra}


def protobuf(text: str, **extra: Any) -> dict[str, Any]:
    syntax = "" if text.startswith("syntax") else 'syntax = "proto3"; '
    return {"schemaType": "PROTOBUF", "schema": syntax + text, **extra}


def reference(name: str, subject: str, version: int = 1) -> dict[str, Any]:
    return {"name": name, "subject": subject, "version": version}


def framed(id: int, payload: bytes) -> bytes:
    return b"\0" + id.to_bytes(4) + payload
