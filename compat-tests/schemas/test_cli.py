"""`klamm schema`, and records as JSON in `klamm produce` and `klamm consume`."""

import io
import json
from decimal import Decimal

import fastavro
import pytest
from cli.witness import Witness

from schemas.registry import avro, framed, json_schema, protobuf, record

pytestmark = pytest.mark.klamm_only


def test_a_schema_from_its_file_to_its_deletion(klamm, name, tmp_path):
    def file(*fields):
        (tmp_path / "a.avsc").write_text(record(name, *fields)["schema"])
        return tmp_path / "a.avsc"

    id = klamm.json("schema", "register", name, file("a"))["id"]
    checked = klamm.attempt("schema", "check", name, file("a", "b"))
    assert checked.returncode == 3 and b"at b, the writer lacks this field" in checked.stdout
    assert "at b," in klamm.fails("schema", "register", name, file("a", "b"))
    assert "is compatible" in klamm.run("schema", "check", name, file("a", "b?"))
    assert "Version 2" in klamm.run("schema", "register", name, file("a", "b?"))

    assert [name] in klamm.table("schema", "list")
    assert klamm.table("schema", "list", name)[1] == ["1", str(id), "AVRO", "active", "-"]
    assert klamm.run("schema", "show", "--id", id) == klamm.run(
        "schema", "show", name, "--version", 1
    )
    assert '+      "name": "b",' in klamm.run("schema", "compare", name, 1).splitlines()
    assert klamm.table("schema", "config", name, "--compatibility", "none", "--mode", "readonly")[
        1
    ] == ["NONE", "READONLY"]
    assert (
        klamm.json("schema", "config", name, "--compatibility", "full", "--mode", "readwrite")[
            "compatibility"
        ]
        == "FULL"
    )

    assert "pass --yes" in klamm.fails("schema", "delete", name)
    assert "must be soft-deleted" in klamm.fails("schema", "delete", name, "--permanent", "--yes")
    assert (
        klamm.json("schema", "delete", name, "--yes")
        == klamm.json("schema", "delete", name, "--permanent", "--yes")
        == [1, 2]
    )


@pytest.mark.parametrize(
    ("ending", "text"),
    [
        ("avsc", '{"type": "string",\n "doc": "é"}\n'),
        ("json", '{"type": "string",\n "title": "é"}\n'),
        ("PROTO", 'syntax = "proto3";\n// é\nmessage M {}\n'),
    ],
)
def test_a_file_is_the_same_however_it_was_saved(klamm, name, tmp_path, ending, text):
    file, ids = tmp_path / f"a.{ending}", set()
    for saved in (
        text.encode(),
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.replace("\n", "\r").encode(),
        text.encode("utf-16"),
    ):
        file.write_bytes(saved)
        ids.add(klamm.json("schema", "register", name, file)["id"])
    assert len(ids) == 1
    file.write_bytes(text.encode("latin-1"))
    assert "save it as UTF-8" in klamm.fails("schema", "register", name, file)


DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}
TYPES = {
    "long": ("long", -(2**63), None),
    "text": (["null", "string"], "é\x1b", None),
    "nothing": (["null", "string"], None, None),
    "real": (["float", "double"], 0.1, None),
    "price": (DECIMAL, "-1234.50", Decimal("-1234.50")),
    "raw": ({"type": "fixed", "name": "F", "size": 2}, "\0ÿ", b"\0\xff"),
    "kind": ({"type": "enum", "name": "E", "symbols": ["A", "B"]}, "B", None),
    "map": (
        {"type": "map", "values": {"type": "array", "items": "boolean"}},
        {"k": [True], "l": []},
        None,
    ),
}


def test_avro_is_written_and_read_as_fastavro_does(broker, registry, klamm, name):
    fields = [{"name": it, "type": type} for it, (type, *_) in TYPES.items()]
    schema = {
        "type": "record",
        "name": name,
        "fields": [*fields, {"name": "left", "type": "int", "default": 7}],
    }
    id = registry.register(f"{name}-value", avro(schema))
    shown = {it: value for it, (_, value, _) in TYPES.items()}
    (witness := Witness(broker.address)).create(name)
    klamm.run("produce", name, "--schema", input=f"\ufeff{json.dumps(shown)}\r\n\r\n".encode())

    stored = klamm.attempt("consume", name, "--raw").stdout[:-1]
    assert stored[:5] == framed(id, b"")
    native = {it: value if own is None else own for it, (_, value, own) in TYPES.items()} | {
        "left": 7
    }
    assert fastavro.schemaless_reader(io.BytesIO(stored[5:]), schema) == native
    fastavro.schemaless_writer(payload := io.BytesIO(), schema, native)
    producer = witness.producer()
    producer.produce(name, framed(id, payload.getvalue()))
    assert producer.flush(60) == 0
    assert [json.loads(it) for it in klamm.run("consume", name).splitlines()] == [
        shown | {"left": 7}
    ] * 2

    for wrong, reason in (
        ({"long": "1"}, "in long: expected long"),
        ({"lnog": 1}, "no field lnog"),
        ({"price": "0.001"}, "in price"),
    ):
        assert reason in klamm.fails(
            "produce", name, "--schema", input=json.dumps(shown | wrong).encode()
        )


def test_keys_messages_and_search(broker, registry, klamm, name):
    Witness(broker.address).create(name)
    key_id = registry.register(f"{name}-key", json_schema({"type": "integer"}))
    id = registry.register(
        name,
        protobuf(
            "message A { map<int32, int32> m = 1; message B { string the_text = 1; int32 n = 2; } }"
        ),
    )
    lines = b'1|{"the_text": "Needle", "n": 12345}\n2|{"theText": "hay"}\n'
    klamm.run(
        "produce",
        name,
        "--key-separator",
        "|",
        "--key-schema",
        f"--schema={name}",
        "--message",
        "A.B",
        input=lines,
    )
    # These only look as if they had a schema.
    klamm.run("produce", name, input=framed(id, b"\xff\n") + framed(2**31 - 1, b"x\n"))

    first, second, *others = klamm.records(name)
    assert first["decoded_key"] == {"schema": str(key_id), "json": 1}
    assert second["decoded_value"] == {"schema": str(id), "json": {"the_text": "hay", "n": 0}}
    assert [it.keys() & {"decoded_value"} for it in others] == [set(), set()]
    assert klamm.run("consume", name, "--filter", '"N":123') == '{"the_text":"Needle","n":12345}\n'
    assert klamm.table("consume", name, "--table", "-n", 1)[1][3] == "1"
