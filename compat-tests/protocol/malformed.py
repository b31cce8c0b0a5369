"""Frames that no broker can make sense of."""

import struct

from differential.versions import VERSIONS
from harness.calls import Topic, produce_request
from harness.records import batch_of
from harness.schema import api_key, load, schema, versions
from harness.wire import body, framed, header

LARGEST = 2**31 - 1
# One more than the default of socket.request.max.bytes.
OVERSIZED = 100 * 1024 * 1024 + 1


def frames(topic: Topic):
    """One frame for each kind of fault. Those that carry records aim them at `topic`."""
    records = produce_request(topic, batch_of(b"never stored"))
    old, flexible = (header("Produce", v) + body("Produce", v, **records) for v in (7, 12))
    metadata = header("Metadata", 1)
    return {
        "negative size": struct.pack(">i", -1),
        "oversized": struct.pack(">i", OVERSIZED),
        "largest size": struct.pack(">i", LARGEST),
        "http": b"GET / HTTP/1.1\r\n\r\n",
        "empty": framed(b""),
        "part of a header": framed(metadata[:5]),
        "unknown api": framed(struct.pack(">hhih", 9999, 0, 0, -1)),
        "negative api": framed(struct.pack(">hhih", -1, 0, 0, -1)),
        "version too new": framed(header("Metadata", 999) + body("Metadata", 13)),
        "version too old": framed(header("Fetch", 3) + body("Fetch", 3)),
        "ListOffsets 0": framed(struct.pack(">hhihii", api_key("ListOffsets"), 0, 0, -1, -1, 0)),
        "negative version": framed(struct.pack(">hhihi", api_key("Metadata"), -1, 0, -1, 0)),
        "client id too long": framed(struct.pack(">hhih", api_key("Metadata"), 1, 0, 30_000)),
        "no body": framed(metadata),
        "string too long": framed(metadata + struct.pack(">ih", 1, 30_000) + b"name"),
        "null name": framed(metadata + struct.pack(">ih", 1, -1)),
        "records cut short": framed(old[:-5]),
        "flexible records cut short": framed(flexible[:-5]),
        "endless varint": framed(header("Metadata", 12) + b"\xff" * 20),
        "billions of tags": framed(flexible[:-1] + b"\xff\xff\xff\xff\x07"),
        "tag too long": framed(flexible[:-1] + b"\x01\x09\xff\xff\xff\xff\x07"),
    }


class Overcounted(list):
    """Encodes as an array with a false count."""

    def __init__(self, count):
        self.claimed = count

    def __len__(self):
        return self.claimed


def overcounted_requests(count):
    """For each array of each version of each request, a frame in which it claims `count`."""
    for api, listed in VERSIONS.items():
        valid_from = versions(load(f"{api}Request")["validVersions"]).start
        for version in (each for each in listed if each >= valid_from):
            for fields in with_one_false_count(
                schema(f"{api}Request", version).fields, version, count
            ):
                frame = framed(header(api, version) + body(api, version, **fields))
                yield f"{api} v{version} {fields}", frame


def with_one_false_count(fields, version, count):
    for field in fields:
        if version in field.versions and field.type.startswith("[]"):
            yield {field.name: Overcounted(count)}
            for inner in with_one_false_count(field.fields, version, count):
                yield {field.name: [inner]}
