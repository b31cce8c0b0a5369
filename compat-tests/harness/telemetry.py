"""Client metrics (KIP-714): subscriptions, and the OpenTelemetry payloads that clients push."""

import struct
from collections.abc import Mapping
from uuid import UUID

from harness.admin_calls import SET, config_changes, configs
from harness.calls import Caller, wait_until
from harness.schema import NO_ID, Message

CLIENT_METRICS = 16
CUMULATIVE = 2


def subscribe(caller: Caller, name: str, settings: Mapping[str, str]) -> None:
    changes = config_changes(CLIENT_METRICS, name, *((SET, *each) for each in settings.items()))
    (result,) = caller.call("IncrementalAlterConfigs", 1, resources=[changes])["responses"]
    assert result["error_code"] == 0, result
    wait_until(lambda: settings.items() <= configs(caller, CLIENT_METRICS, name).items(), name)


def ask(caller: Caller, instance_id: UUID = NO_ID) -> Message:
    return caller.call("GetTelemetrySubscriptions", 0, client_instance_id=instance_id)


def push(caller: Caller, asked: Message, metrics: bytes = b"", **fields: object) -> int:
    """`asked` is the reply of `ask`. Returns the error code."""
    ids = {name: asked[name] for name in ("client_instance_id", "subscription_id")}
    return int(caller.call("PushTelemetry", 0, metrics=metrics, **ids | fields)["error_code"])


def _field(tag: int, content: bytes) -> bytes:
    """A length-delimited field of Protocol Buffers."""
    size, length = len(content), bytearray()
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([tag << 3 | 2, *length, size]) + content


def _attributes(tag: int, attributes: Mapping[str, str] | None) -> bytes:
    pairs = (attributes or {}).items()
    return b"".join(
        _field(tag, _field(1, name.encode()) + _field(2, _field(1, value.encode())))
        for name, value in pairs
    )


def metric(
    name: str,
    value: float,
    attributes: Mapping[str, str] | None = None,
    resource: Mapping[str, str] | None = None,
    is_counter: bool = False,
) -> bytes:
    """A payload with one point. Two payloads end to end are a payload with the points of both."""
    point = _field(1, struct.pack("<Bd", 4 << 3 | 1, value) + _attributes(7, attributes))
    data = _field(7, point + bytes([2 << 3, CUMULATIVE, 3 << 3, 1])) if is_counter else None
    scope = _field(2, _field(1, name.encode()) + (data or _field(5, point)))
    return _field(1, _field(1, _attributes(1, resource)) + _field(2, scope))
