"""Short ways to write the requests that manage quotas."""

from collections.abc import Mapping

from harness.calls import Caller, wait_until
from harness.schema import Message

USER, CLIENT, IP = "user", "client-id", "ip"
PRODUCE, FETCH = "producer_byte_rate", "consumer_byte_rate"
REQUEST_TIME, MUTATIONS = "request_percentage", "controller_mutation_rate"
CONNECTIONS = "connection_creation_rate"
EXACT, DEFAULT, SPECIFIED = range(3)

# The name of each type, where `None` is the default.
Entity = Mapping[str, str | None]


def quota_change(entity: Entity, values: Mapping[str, float | None]) -> Message:
    """One entry of an AlterClientQuotas request. A value of `None` is removed."""
    return {
        "entity": [{"entity_type": type, "entity_name": name} for type, name in entity.items()],
        "ops": [{"key": k, "value": v or 0, "remove": v is None} for k, v in values.items()],
    }


def component(type: str, match_type: int, name: str | None = None) -> Message:
    return {"entity_type": type, "match_type": match_type, "match": name}


def quotas_of(caller: Caller, entity: Entity) -> dict[str, float]:
    components = [
        component(type, DEFAULT if name is None else EXACT, name) for type, name in entity.items()
    ]
    reply = caller.call("DescribeClientQuotas", 1, components=components, strict=True)
    assert reply["error_code"] == 0, reply
    return {each["key"]: each["value"] for entry in reply["entries"] for each in entry["values"]}


def has_quotas(caller: Caller, entity: Entity, values: Mapping[str, float | None]) -> bool:
    found = quotas_of(caller, entity)
    return all(found.get(key) == value for key, value in values.items())


def set_quotas(caller: Caller, entity: Entity, values: Mapping[str, float | None]) -> None:
    """Waits until this broker lists them."""
    entries = [quota_change(entity, values)]
    (result,) = caller.call("AlterClientQuotas", 1, entries=entries)["entries"]
    assert result["error_code"] == 0, result
    wait_until(lambda: has_quotas(caller, entity, values), f"the quotas of {entity}")


def wait_for_quotas(caller: Caller) -> None:
    """Waits until every earlier change is in force. Kafka applies them late, but in order."""
    for rate in 10**9, None:
        set_quotas(caller, {USER: "marker"}, {FETCH: rate})


def remove_quotas(caller: Caller) -> None:
    wait_for_quotas(caller)
    for components in [], [component(IP, SPECIFIED)]:
        for entry in caller.call("DescribeClientQuotas", 1, components=components)["entries"]:
            entity = {each["entity_type"]: each["entity_name"] for each in entry["entity"]}
            set_quotas(caller, entity, {each["key"]: None for each in entry["values"]})
