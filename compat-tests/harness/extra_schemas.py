"""The messages that kafka-python has no schema for, in the form of Apache Kafka's JSON schemas."""

from typing import Any

from harness.group_schemas import GROUP_SCHEMAS

Spec = dict[str, Any]


def _field(name: str, type: str, *fields: Spec, nullable: bool = False) -> Spec:
    return {
        "name": name,
        "type": type,
        "versions": "0+",
        "nullableVersions": "0+" if nullable else "none",
        "fields": fields,
    }


def _api(name: str, key: int, *request: Spec) -> dict[str, Spec]:
    common = {"apiKey": key, "validVersions": "0", "flexibleVersions": "0+"}
    outcome = [
        _field("ThrottleTimeMs", "int32"),
        _field("ErrorCode", "int16"),
        _field("ErrorMessage", "string", nullable=True),
    ]
    return {
        f"{name}Request": common | {"fields": request},
        f"{name}Response": common | {"fields": outcome},
    }


_CLUSTER = _field("ClusterId", "string", nullable=True)
_VOTER = _field("VoterId", "int32"), _field("VoterDirectoryId", "uuid")
_LISTENERS = _field(
    "Listeners",
    "[]Listener",
    _field("Name", "string"),
    _field("Host", "string"),
    _field("Port", "uint16"),
)

EXTRA_SCHEMAS = {
    **GROUP_SCHEMAS,
    **_api("UnregisterBroker", 64, _field("BrokerId", "int32")),
    **_api("AddRaftVoter", 80, _CLUSTER, _field("TimeoutMs", "int32"), *_VOTER, _LISTENERS),
    **_api("RemoveRaftVoter", 81, _CLUSTER, *_VOTER),
}
