"""The messages and versions that kafka-python has no schema for, in the form of Kafka's JSON."""

from typing import Any

from harness.group_schemas import GROUP_SCHEMAS

Spec = dict[str, Any]


def _field(name: str, type: str, *fields: Spec, nullable: bool = False, **more: str) -> Spec:
    return {
        "name": name,
        "type": type,
        "versions": "0+",
        "nullableVersions": "0+" if nullable else "none",
        "fields": fields,
    } | more


_THROTTLE, _CODE = _field("ThrottleTimeMs", "int32"), _field("ErrorCode", "int16")


def _api(name: str, key: int, *request: Spec) -> dict[str, Spec]:
    common = {"apiKey": key, "validVersions": "0+", "flexibleVersions": "0+"}
    outcome = [_THROTTLE, _CODE, _field("ErrorMessage", "string", nullable=True)]
    return {
        f"{name}Request": common | {"fields": request},
        f"{name}Response": common | {"fields": outcome},
    }


def _telemetry_api(name: str, key: int, request: list[Spec], *response: Spec) -> dict[str, Spec]:
    common = {"apiKey": key, "validVersions": "0+", "flexibleVersions": "0+"}
    return {
        f"{name}Request": common | {"fields": [_INSTANCE, *request]},
        f"{name}Response": common | {"fields": [_THROTTLE, _CODE, *response]},
    }


def _token_api(verb: str, key: int, request: list[Spec], *response: Spec) -> dict[str, Spec]:
    common = {"apiKey": key, "validVersions": "1+", "flexibleVersions": "2+"}
    return {
        f"{verb}DelegationTokenRequest": common | {"fields": request},
        f"{verb}DelegationTokenResponse": common | {"fields": [_CODE, *response, _THROTTLE]},
    }


def _principal(prefix: str = "", nullable: bool = False, **more: str) -> list[Spec]:
    names = f"{prefix}PrincipalType", f"{prefix}PrincipalName"
    return [_field(name, "string", nullable=nullable, **more) for name in names]


def _token(unit: str) -> list[Spec]:
    return [
        *_principal(),
        *_principal("TokenRequester", versions="3+"),
        *(_field(f"{each}Timestamp{unit}", "int64") for each in ("Issue", "Expiry", "Max")),
        _field("TokenId", "string"),
        _HMAC,
    ]


_CLUSTER = _field("ClusterId", "string", nullable=True)
_VOTER = _field("VoterId", "int32"), _field("VoterDirectoryId", "uuid")
_LISTENERS = _field(
    "Listeners",
    "[]Listener",
    _field("Name", "string"),
    _field("Host", "string"),
    _field("Port", "uint16"),
)
_ACK = _field("AckWhenCommitted", "bool", versions="1+", default="true")
_HMAC, _EXPIRY = _field("Hmac", "bytes"), _field("ExpiryTimestampMs", "int64")
_OWNER = _principal("Owner", nullable=True, versions="3+")
_INSTANCE, _SUBSCRIPTION = _field("ClientInstanceId", "uuid"), _field("SubscriptionId", "int32")
_RENEWERS = _field("Renewers", "[]Principal", *_principal())

EXTRA_SCHEMAS = {
    **GROUP_SCHEMAS,
    **_api("UnregisterBroker", 64, _field("BrokerId", "int32")),
    **_api("UnregisterController", 94, _field("ControllerId", "int32")),
    **_api("AddRaftVoter", 80, _CLUSTER, _field("TimeoutMs", "int32"), *_VOTER, _LISTENERS, _ACK),
    **_api("RemoveRaftVoter", 81, _CLUSTER, *_VOTER),
    **_token_api(
        "Create", 38, [*_OWNER, _RENEWERS, _field("MaxLifetimeMs", "int64")], *_token("Ms")
    ),
    **_token_api("Renew", 39, [_HMAC, _field("RenewPeriodMs", "int64")], _EXPIRY),
    **_token_api("Expire", 40, [_HMAC, _field("ExpiryTimePeriodMs", "int64")], _EXPIRY),
    **_token_api(
        "Describe",
        41,
        [_field("Owners", "[]Principal", *_principal(), nullable=True)],
        _field("Tokens", "[]Token", *_token(""), _RENEWERS),
    ),
    **_telemetry_api(
        "GetTelemetrySubscriptions",
        71,
        [],
        _INSTANCE,
        _SUBSCRIPTION,
        _field("AcceptedCompressionTypes", "[]int8"),
        _field("PushIntervalMs", "int32"),
        _field("TelemetryMaxBytes", "int32"),
        _field("DeltaTemporality", "bool"),
        _field("RequestedMetrics", "[]string"),
    ),
    **_telemetry_api(
        "PushTelemetry",
        72,
        [
            _SUBSCRIPTION,
            _field("Terminating", "bool"),
            _field("CompressionType", "int8"),
            _field("Metrics", "bytes"),
        ],
    ),
}


def _named(fields: list[Spec], name: str) -> Spec:
    return next(field for field in fields if field["name"] == name)


def add_new_versions(name: str, fields: list[Spec]) -> None:
    """Adds to the fields of one of kafka-python's schemas what Kafka has added since."""
    if name in ("TxnOffsetCommitRequest", "TxnOffsetCommitResponse"):
        topic = _named(fields, "Topics")["fields"]
        _named(topic, "Name")["versions"] = "0-5"
        topic.insert(1, _field("TopicId", "uuid", versions="6+"))
    elif name == "ApiVersionsRequest":
        fields.append(_CLUSTER | {"versions": "5+", "default": "null"})
        fields.append(_field("NodeId", "int32", versions="5+", default="-1"))
    elif name == "DeleteGroupsResponse":
        message = _field("ErrorMessage", "string", nullable=True, versions="3+")
        _named(fields, "Results")["fields"].append(message)
