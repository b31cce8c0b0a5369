"""The topic `_schemas`: its format, its compaction, and the ways in from another registry."""

import json

import pytest
from cli.command import Klamm
from cli.witness import Witness
from harness.calls import wait_until
from mirror.mirror import Mirror

from schemas.registry import Registry, json_schema, protobuf, record, reference

pytestmark = pytest.mark.klamm_only

COMPACT = {"cleanup.policy": "compact"}


def write(witness, *records):
    producer = witness.producer()
    for key, value in records:
        producer.produce("_schemas", value and json.dumps(value), json.dumps(key))
    assert producer.flush(60) == 0


def version(subject, number, id, schema):
    key = {"keytype": "SCHEMA", "subject": subject, "version": number, "magic": 1}
    return key, {"subject": subject, "version": number, "id": id, "deleted": False, **schema}


def test_its_records_have_confluents_format(new_broker):
    registry = Registry(broker := new_broker().start())
    assert registry.get("/subjects") == [] and "_schemas" not in Witness(broker.address).topics()
    registry.register("a", json_schema({}))
    registry.call("PUT", "/config", {"compatibility": "FULL"})
    registry.call("DELETE", "/subjects/a")
    stored = Klamm(broker.address).records("_schemas")
    assert [it["key"] for it in stored] == [
        '{"keytype":"SCHEMA","subject":"a","version":1,"magic":1}',
        '{"keytype":"CONFIG","subject":null,"magic":0}',
        '{"keytype":"DELETE_SUBJECT","subject":"a","magic":0}',
    ]
    schema, *others = (json.loads(it["value"]) for it in stored)
    assert schema.pop("guid") and schema == version("a", 1, 1, json_schema({}))[1]
    assert others == [{"compatibilityLevel": "FULL"}, {"subject": "a", "version": 1}]


def test_an_id_stays_used_after_its_schema_is_compacted_away(new_broker):
    broker = new_broker({"log.cleaner.backoff.ms": 50}).start()
    registry, klamm = Registry(broker), Klamm(broker.address)
    eager = {"delete.retention.ms": "0", "max.compaction.lag.ms": "1", "segment.ms": "1"}
    Witness(broker.address).create("_schemas", config=COMPACT | eager)
    assert [registry.register(it, record(it)) for it in "AB"] == [1, 2]
    for query in "", "?permanent=true":
        registry.call("DELETE", f"/subjects/B{query}")

    def is_forgotten():
        registry.call("PUT", "/config", {"compatibility": "FULL"})
        return not any('"B"' in it["key"] for it in klamm.records("_schemas"))

    wait_until(is_forgotten, "compaction", pause=0.1)
    broker.kill()
    assert Registry(broker.start()).register("C", record("C")) == 3


def test_a_topic_that_would_lose_schemas_takes_none(new_broker):
    registry = Registry(broker := new_broker().start())
    Witness(broker.address).create("_schemas")
    assert (
        "cleanup.policy=compact"
        in registry.refusal("POST", "/subjects/a/versions", record("A")).message
    )


def test_a_mirror_brings_another_registry_with_its_ids(new_broker):
    source, target = new_broker({"schema.registry.enable": "false"}).start(), new_broker().start()
    (witness := Witness(source.address)).create("_schemas", config=COMPACT)
    other_layout = 'syntax = "proto3";\n\nmessage M {\n\tint32 a = 1; // a comment\n}\n'
    write(
        witness,
        ({"keytype": "NOOP", "magic": 0}, None),
        version("a", 1, 41, protobuf(other_layout)),
        version("b", 1, 42, record("B")),
        version("b", 2, 43, record("B", "x?")),
        (
            {"keytype": "CONTEXT", "tenant": "default", "context": ".x", "magic": 0},
            {"context": ".x"},
        ),
        ("no key at all", ["nor a value"]),
        ({"keytype": "DELETE_SUBJECT", "subject": "b", "magic": 0}, {"subject": "b", "version": 1}),
        (
            {"keytype": "CONFIG", "subject": "b", "magic": 0},
            {"subject": "b", "compatibilityLevel": "NONE"},
        ),
    )
    mirror, registry = Mirror(target, source), Registry(target)
    mirror.create()
    wait_until(lambda: registry.get("/subjects") == ["a", "b"], "the copy")
    wait_until(lambda: registry.raw("GET", "/config/b")[0] == 200, "the rest of the copy")
    assert registry.get("/subjects/b/versions") == [2]
    assert registry.register("a", protobuf("message M { int32 a = 1; }")) == 41
    assert (
        "until that is promoted"
        in registry.refusal("POST", "/subjects/c/versions", record("C")).message
    )

    write(witness, version("d", 1, 90, record("D")))
    mirror.run("promote")
    assert registry.register("b", record("B", "y")) == 91


def test_an_import_keeps_ids_references_deletions_and_levels(new_broker):
    source, target = Registry(new_broker().start()), Registry(broker := new_broker().start())
    source.register("z/é", json_schema({"type": "string"}))
    source.register(
        "a",
        json_schema(
            {"$ref": "z.json"},
            references=[reference("z.json", "z/é")],
            metadata={"properties": {"k": "v"}},
        ),
    )
    for fields in [], ["a?"], ["a?", "b?"]:
        source.register(":.x:b", record("B", *fields))
    source.call("DELETE", "/subjects/:.x:b/versions/2")
    source.call("PUT", "/config/a", {"compatibility": "NONE"})
    source.call("PUT", "/config", {"compatibility": "FULL"})

    klamm = Klamm(broker.address)
    assert klamm.json("schema", "import", source.url + "/") == {
        "subjects": 3,
        "versions": 5,
        "imported": 5,
    }
    for path in (
        "/schemas?deleted=true",
        "/config",
        "/config/a",
        "/subjects/a/metadata?key=k&value=v",
    ):
        assert target.get(path) == source.get(path)
    assert klamm.json("schema", "import", source.url)["imported"] == 0

    assert target.register("here", record("Here")) == source.register("there", record("There"))
    assert "the id 3, of version 1 of there, is another schema's here" in klamm.fails(
        "schema", "import", source.url
    )
    assert "no registry at that URL" in klamm.fails("schema", "import", source.url + "/wrong")
