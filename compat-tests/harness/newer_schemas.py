"""The messages and versions that kafka-python has no schema for."""

import functools
import json
import re
import subprocess
import zipfile
from pathlib import Path
from typing import Any

from harness.broker import ROOT

Spec = dict[str, Any]


@functools.cache
def _clients_jar() -> Path:
    classpath = subprocess.check_output([ROOT / "scripts/kafka", "classpath"], text=True)
    return next(Path(classpath.strip()).parent.glob("kafka-clients-*.jar"))


def from_kafka(name: str) -> Spec:
    """The schema in the oracle's own jar, with its common structs written out."""
    text = zipfile.Path(_clients_jar(), f"common/message/{name}.json").read_text()
    spec: Spec = json.loads(re.sub(r"(?m)^\s*//.*$", "", text), strict=False)
    structs = {each["name"]: each["fields"] for each in spec.get("commonStructs", [])}

    def write_out(fields: list[Spec]) -> None:
        for field in fields:
            write_out(field.setdefault("fields", structs.get(field["type"].lstrip("[]"), [])))

    write_out(spec["fields"])
    return spec


def _named(fields: list[Spec], name: str) -> Spec:
    return next(field for field in fields if field["name"] == name)


def add_new_versions(name: str, fields: list[Spec]) -> None:
    """Adds to the fields of one of kafka-python's schemas what Kafka has added since."""
    text = {"type": "string", "nullableVersions": "0+", "default": "null"}
    if name in ("TxnOffsetCommitRequest", "TxnOffsetCommitResponse"):
        topic = _named(fields, "Topics")["fields"]
        _named(topic, "Name")["versions"] = "0-5"
        topic.insert(1, {"name": "TopicId", "type": "uuid", "versions": "6+"})
    elif name == "ApiVersionsRequest":
        fields.append({"name": "ClusterId", "versions": "5+"} | text)
        fields.append({"name": "NodeId", "type": "int32", "versions": "5+", "default": "-1"})
    elif name == "DeleteGroupsResponse":
        _named(fields, "Results")["fields"].append(
            {"name": "ErrorMessage", "versions": "3+"} | text
        )
