"""Kafka messages as plain dicts, encoded and decoded from Apache Kafka's JSON schemas.

Most schemas come with kafka-python. Its own codec forgives what stricter clients do not, so this
one refuses trailing bytes and a null where the version allows none.

Keys are the schema's field names in snake case. A key that is left out takes the schema's
default, and one that the version lacks is ignored, so one dict serves every version.
"""

import copy
import functools
import io
import re
import struct
import warnings
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from harness.newer_schemas import add_new_versions, from_kafka

with warnings.catch_warnings():
    # kafka-python reads its schemas through a call that Python 3.11 and 3.12 deprecate.
    warnings.simplefilter("ignore", DeprecationWarning)
    from kafka.protocol.schemas import load_json

Message = dict[str, Any]

# The key for tagged fields that the schema lacks: bytes by tag, in rising order.
UNKNOWN_TAGS = "unknown_tags"
NO_ID = UUID(int=0)
INTEGERS = {"int8": "b", "int16": "h", "uint16": "H", "int32": "i", "int64": "q"}
NUMBERS = INTEGERS | {"bool": "?", "float64": "d"}
EMPTY = {"bool": False, "string": "", "bytes": b"", "records": None, "uuid": NO_ID}


class MalformedError(Exception):
    """The bytes are not a message of the expected type and version."""


def versions(text: str) -> range:
    """Parses "none", "3", "3+" or "3-7"."""
    if text == "none":
        return range(0)
    if text.endswith("+"):
        return range(int(text[:-1]), 1 << 15)
    low, _, high = text.partition("-")
    return range(int(low), int(high or low) + 1)


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    versions: range
    nullable: range
    tag: int | None
    default: Any
    fields: tuple["Field", ...]

    @staticmethod
    def parse(spec: Message) -> "Field":
        return Field(
            name=re.sub("(?<=.)([A-Z])", r"_\1", spec["name"]).lower(),
            type=spec["type"],
            versions=versions(spec["versions"]),
            nullable=versions(spec.get("nullableVersions", "none")),
            tag=int(spec["tag"]) if "tag" in spec else None,
            default=spec.get("default"),
            fields=tuple(Field.parse(each) for each in spec.get("fields", [])),
        )

    def absent(self) -> Any:
        """The value that the field has when nobody sets it."""
        if self.default == "null":
            return None
        if self.type.startswith("[]"):
            return []
        if self.fields:
            return {each.name: each.absent() for each in self.fields}
        if self.default is None:
            return EMPTY.get(self.type, 0)
        if self.type == "bool":
            return str(self.default).lower() == "true"
        return int(str(self.default), 0) if self.type in NUMBERS else self.default


def unsigned_varint(value: int) -> bytes:
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


class Reader(io.BytesIO):
    def take(self, count: int) -> bytes:
        data = self.read(count)
        if len(data) != count:
            raise MalformedError(f"wanted {count} bytes, found {len(data)}")
        return data

    def number(self, code: str) -> int:
        value: int = struct.unpack(">" + code, self.take(struct.calcsize(code)))[0]
        return value

    def unsigned_varint(self) -> int:
        value = shift = 0
        while (byte := self.number("B")) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    def expect_end(self) -> None:
        if rest := self.read():
            raise MalformedError(f"{len(rest)} bytes left over")


@dataclass(frozen=True)
class Schema:
    """One version of one message."""

    fields: tuple[Field, ...]
    version: int
    flexible: bool

    def encode(self, message: Message) -> bytes:
        return self._write_struct(self.fields, message)

    def decode(self, reader: Reader) -> Message:
        return self._read_struct(self.fields, reader)

    def _write_struct(self, fields: tuple[Field, ...], message: Message) -> bytes:
        if unknown := message.keys() - {field.name for field in fields} - {UNKNOWN_TAGS}:
            raise KeyError(f"no such fields: {unknown}")
        plain, tagged = [], []
        for field in fields:
            if self.version not in field.versions:
                continue
            if field.tag is None:
                value = message[field.name] if field.name in message else field.absent()
                plain.append(self._write(field, field.type, value))
            elif field.name in message:
                data = self._write(field, field.type, message[field.name])
                tagged.append(unsigned_varint(field.tag) + unsigned_varint(len(data)) + data)
        for tag, data in message.get(UNKNOWN_TAGS, {}).items():
            tagged.append(unsigned_varint(tag) + unsigned_varint(len(data)) + data)
        count = [unsigned_varint(len(tagged))] if self.flexible else []
        return b"".join(plain + count + tagged)

    def _write(self, field: Field, kind: str, value: Any) -> bytes:
        if kind in NUMBERS:
            return struct.pack(">" + NUMBERS[kind], value)
        if kind == "uuid":
            return bytes(value.bytes)
        if kind[0].isupper() and self._may_be_null(field, kind):
            return b"\xff" if value is None else b"\x01" + self._write_struct(field.fields, value)
        if kind[0].isupper():
            return self._write_struct(field.fields, value)
        if kind == "string" and value is not None:
            value = value.encode()
        if kind == "records" and value is not None:
            value = bytes(value)
        length = -1 if value is None else len(value)
        if self.flexible:
            prefix = unsigned_varint(length + 1)
        else:
            prefix = struct.pack(">h" if kind == "string" else ">i", length)
        if kind.startswith("[]"):
            return prefix + b"".join(self._write(field, kind[2:], each) for each in value or [])
        return prefix + bytes(value or b"")

    def _read_struct(self, fields: tuple[Field, ...], reader: Reader) -> Message:
        present = [field for field in fields if self.version in field.versions]
        message = {
            field.name: self._read(field, field.type, reader)
            if field.tag is None
            else field.absent()
            for field in present
        }
        by_tag = {field.tag: field for field in present}
        for _ in range(reader.unsigned_varint() if self.flexible else 0):
            tag = reader.unsigned_varint()
            data = Reader(reader.take(reader.unsigned_varint()))
            if field := by_tag.get(tag):
                message[field.name] = self._read(field, field.type, data)
                data.expect_end()
        return message

    def _read(self, field: Field, kind: str, reader: Reader) -> Any:
        if kind in NUMBERS:
            return reader.number(NUMBERS[kind])
        if kind == "uuid":
            return UUID(bytes=reader.take(16))
        if kind[0].isupper():
            is_null = self._may_be_null(field, kind) and reader.number("b") < 0
            return None if is_null else self._read_struct(field.fields, reader)
        if self.flexible:
            length = reader.unsigned_varint() - 1
        else:
            length = reader.number("h" if kind == "string" else "i")
        if length < 0:
            if self.version not in field.nullable:
                raise MalformedError(f"{field.name} is null in version {self.version}")
            return None
        if kind.startswith("[]"):
            return [self._read(field, kind[2:], reader) for _ in range(length)]
        data = reader.take(length)
        return data.decode() if kind == "string" else data

    def _may_be_null(self, field: Field, kind: str) -> bool:
        """The entries of an array never are."""
        return kind == field.type and self.version in field.nullable


@functools.cache
def load(name: str) -> Message:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            spec = copy.deepcopy(dict(load_json(name)))
    except FileNotFoundError:
        return from_kafka(name)
    add_new_versions(name, spec["fields"])
    return spec


@functools.cache
def schema(name: str, version: int) -> Schema:
    """The schema of a message such as "FetchRequest"."""
    spec = load(name)
    fields = tuple(Field.parse(each) for each in spec["fields"])
    return Schema(fields, version, version in versions(spec["flexibleVersions"]))


def api_key(api: str) -> int:
    return int(load(f"{api}Request")["apiKey"])
