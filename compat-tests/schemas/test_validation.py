"""Topics that check their records against the registry."""

import pytest
from harness import calls
from harness.codes import INVALID_RECORD, NOT_ENOUGH_REPLICAS
from harness.records import Batch, Record, batch_of, varint
from harness.wire import Connection

from schemas.registry import Registry, avro, framed, json_schema, protobuf, record

pytestmark = pytest.mark.klamm_only

VALUES = {"confluent.value.schema.validation": "true"}
WHOLE = VALUES | {"schema.validation.mode": "record"}
STRATEGY = "io.confluent.kafka.serializers.subject.TopicRecordNameStrategy"


@pytest.fixture
def connection(broker):
    with Connection(broker.port) as connection:
        yield connection


def faults(connection, topic, batch):
    """The reason for each record that is refused, by its index."""
    before = calls.end_offset(connection, topic)
    reply = calls.produce(connection, topic, batch)
    if reply["error_code"]:
        assert (reply["error_code"], calls.end_offset(connection, topic)) == (
            INVALID_RECORD,
            before,
        )
    return {it["batch_index"]: it["batch_index_error_message"] for it in reply["record_errors"]}


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_the_id_must_be_one_of_the_topics_subject(registry, connection, name, codec):
    topic = calls.create_served_topic(connection, name, configs=VALUES)
    own, other = (
        registry.register(f"{name}-value", record(name)),
        registry.register(name, record(name, "a")),
    )
    values = [
        framed(own, b"anything"),
        b"plain",
        None,
        framed(other, b""),
        framed(2**31 - 1, b""),
        b"",
    ]
    assert faults(connection, topic, batch_of(*values, codec=codec)) == {
        1: "The record has a value that names no schema.",
        3: f"The record has a value with the schema {other}, "
        f"which the subject {name}-value does not have.",
        4: "The record has a value with the schema 2147483647, which is not registered.",
        5: "The record has a value that names no schema.",
    }
    assert faults(connection, topic, batch_of(values[0], None, codec=codec)) == {}


def test_keys_and_the_names_of_records(registry, connection, name):
    settings = {
        "confluent.key.schema.validation": "true",
        "confluent.key.subject.name.strategy": STRATEGY,
    }
    topic = calls.create_served_topic(connection, name, configs=settings)
    id = registry.register(f"{name}-p.B", protobuf("package p; message A {} message B {}"))
    keys = [framed(id, b"\x02\x02"), framed(id, b"\0"), None]
    refused = faults(connection, topic, Batch([Record(key=key) for key in keys]))
    assert list(refused) == [1] and f"{name}-p.A does not have" in refused[1]


TREE = {"type": "record", "name": "T", "fields": [{"name": "next", "type": ["null", "T"]}]}
CASES = [
    (
        record("R", "a"),
        b"\x02",
        {b"": "in a: a number is cut short", b"\x02\x02": "1 bytes follow"},
    ),
    (avro("string"), b"\x02a", {b"\x02\xff": "not UTF-8", varint(2**40): "cut short"}),
    (avro({"type": "array", "items": "null"}), b"\x02\0", {varint(2**60): "too many empty values"}),
    (avro(TREE), b"\x02\0", {b"\x02" * 100_000 + b"\0": "in next"}),
    (
        json_schema({"properties": {"a": {"type": "integer"}}}),
        b'{"a": 1}',
        {b'{"a": "secret"}': 'at /a, value is not of type "integer"', b"[" * 100_000: "not JSON"},
    ),
    (
        protobuf("message M { M m = 1; string s = 2; }"),
        b"\0\x12\x01a",
        {b"\0\x18\x01": "M has no field 3", b"\0\x10\x01": "wire type", b"\x02\x02": "indexes"},
    ),
]


@pytest.mark.parametrize(("schema", "good", "bad"), CASES, ids=range(len(CASES)))
def test_the_whole_record_must_fit(registry, connection, name, schema, good, bad):
    topic = calls.create_served_topic(connection, name, configs=WHOLE)
    id = registry.register(f"{name}-value", schema)
    refused = faults(connection, topic, batch_of(*(framed(id, it) for it in (good, *bad))))
    assert list(refused) == list(range(1, len(bad) + 1))
    for message, reason in zip(refused.values(), bad.values(), strict=True):
        assert f"does not match schema {id}" in message and reason in message
    assert faults(connection, topic, batch_of(framed(id, good))) == {}


def test_a_new_id_works_at_once_and_known_ones_outlast_the_registry(new_cluster):
    cluster = new_cluster({"offsets.topic.replication.factor": 1}).start()
    Registry(cluster.brokers[0]).register("first", record("First"))
    holder = cluster.leader("_schemas")
    other = next(it for it in cluster.brokers if it is not holder)
    with other.connect() as connection:
        placed = {
            "num_partitions": -1,
            "replication_factor": -1,
            "assignments": [{"partition_index": 0, "broker_ids": [other.id]}],
        }
        connection.call("CreateTopics", 7, topics=[calls.new_topic("t", configs=VALUES, **placed)])
        calls.wait_until(lambda: calls.is_served(connection, "t"), "a leader")
        topic = calls.Topic("t")
        for number in range(20):
            id = Registry(holder).register("t-value", record("R", f"f{number}?"))
            assert faults(connection, topic, batch_of(framed(id, b""))) == {}

        holder.kill()
        assert (
            calls.produce(connection, topic, batch_of(framed(id + 1, b"")))["error_code"]
            == NOT_ENOUGH_REPLICAS
        )
        assert faults(connection, topic, batch_of(framed(id, b""))) == {}
    registry = Registry(other)
    assert (
        registry.get("/subjects/t-value/versions/latest")["id"]
        == registry.register("t-value", record("R", "f19?"))
        == id
    )
