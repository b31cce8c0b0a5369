"""The REST API on one broker."""

import json
import socket
from base64 import b64decode

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from harness.ports import HOST, free_ports

from schemas.registry import Registry, avro, json_schema, protobuf, record, reference

pytestmark = pytest.mark.klamm_only


def test_a_schema_has_one_id_in_whatever_layout_and_subject(registry, name):
    schema = {"type": "record", "name": f"a.{name}", "fields": [{"name": "x", "type": "int"}]}
    same = {
        "fields": [{"type": {"type": "int"}, "name": "x"}],
        "namespace": "a",
        "name": name,
        "type": "record",
    }
    id = registry.register(name, avro(schema))
    assert registry.register(name, {"schema": json.dumps(same, indent=2)}) == id
    assert registry.register(f"{name}/é ?", avro(same)) == id
    assert registry.get(f"/subjects/{name}/versions") == [1]
    assert registry.get(f"/subjects?subjectPrefix={name}") == [name, f"{name}/é ?"]
    assert registry.get(f"/schemas/ids/{id}/subjects?offset=1&limit=1") == [f"{name}/é ?"]
    assert registry.get(f"/schemas/ids/{id}/versions")[0] == {"subject": name, "version": 1}

    found = registry.call("POST", f"/subjects/{name}", avro(same))
    assert (
        found
        == registry.get(f"/subjects/{name}/versions/latest")
        == registry.get(f"/subjects/{name}/versions/1")
    )
    assert (found["id"], found["subject"], found["version"]) == (id, name, 1)
    assert registry.get(f"/schemas/guids/{found['guid']}")["schema"] == found["schema"]
    for path in f"/schemas/ids/{id}/schema", f"/subjects/{name}/versions/-1/schema":
        assert registry.raw("GET", path) == (200, found["schema"].encode())


def test_each_error_has_confluents_code(registry, name):
    registry.register(name, record(name, "a"))
    versions = f"/subjects/{name}/versions"
    for code, method, path, body in [
        (404, "GET", "/associations/resources/-/topic", None),
        (405, "PUT", versions, {}),
        (40401, "GET", "/subjects/none/versions/1", None),
        (40401, "POST", "/subjects/none", record(name)),
        (40402, "GET", f"{versions}/2", None),
        (40403, "GET", "/schemas/ids/2000000000", None),
        (40403, "POST", f"/subjects/{name}", record(name)),
        (40405, "DELETE", f"/subjects/{name}?permanent=true", None),
        (40407, "DELETE", f"{versions}/1?permanent=true", None),
        (40408, "GET", f"/config/{name}", None),
        (40409, "GET", f"/mode/{name}", None),
        (40901, "POST", versions, record(name, "a", "b")),
        (42201, "POST", versions, {"schema": "{"}),
        (42201, "POST", versions, {}),
        (42201, "POST", versions, {"schema": "{}", "schemaType": "XML"}),
        (42201, "POST", versions, record(name, references=[reference("x", "none")])),
        (42202, "GET", f"{versions}/0", None),
        (42203, "PUT", f"/config/{name}", {"compatibility": "SIDEWAYS"}),
        (42203, "PUT", f"/config/{name}", {"alias": "other"}),
        (42204, "PUT", f"/mode/{name}", {"mode": "LOUD"}),
        (42205, "POST", versions, record(name, id=77)),
        (42205, "PUT", f"/mode/{name}", {"mode": "IMPORT"}),
        (42208, "POST", "/subjects/a%00b/versions", record(name)),
    ]:
        assert registry.code(method, path, body) == code, (method, path, body)
    assert registry.raw("POST", versions, b"\xff{")[0] == 400


@pytest.mark.parametrize(
    ("level", "accepted"),
    [
        ("NONE", ["a b", "a", "a? b?", "b", "", "c"]),
        ("BACKWARD", ["a b", "a", "a? b?", "b", ""]),
        ("BACKWARD_TRANSITIVE", ["a", "a? b?", ""]),
        ("FORWARD", ["a b", "a", "a? b?", "b", "", "c"]),
        ("FORWARD_TRANSITIVE", ["a b", "a", "a? b?"]),
        ("FULL", ["a b", "a", "a? b?", "b", ""]),
        ("FULL_TRANSITIVE", ["a", "a? b?"]),
    ],
)
def test_each_level(registry, name, level, accepted):
    registry.register(name, record(name, "a"))
    registry.register(name, record(name, "b?", "a?"))
    assert registry.call("PUT", f"/config/{name}", {"compatibility": level.lower()}) == {
        "compatibility": level
    }
    tried = ["a b", "a", "a? b?", "b", "", "c"]
    assert [
        it for it in tried if not registry.problems(name, record(name, *it.split()))
    ] == accepted
    assert registry.call("DELETE", f"/config/{name}") == {"compatibilityLevel": level}
    assert registry.get(f"/config/{name}?defaultToGlobal=true") == {
        "compatibilityLevel": "BACKWARD"
    }


def test_soft_and_permanent_deletion(registry, name):
    subject = f"/subjects/{name}"
    first, second = (registry.register(name, record(name, *it)) for it in ([], ["a?"]))
    assert registry.call("DELETE", f"{subject}/versions/latest") == 2
    assert registry.code("DELETE", f"{subject}/versions/2") == 40406
    assert (
        registry.get(f"{subject}/versions"),
        registry.get(f"{subject}/versions?deleted=true"),
    ) == ([1], [1, 2])
    assert registry.register(name, record(name, "a?")) == second
    assert registry.call("DELETE", subject) == [1, 3]
    assert (registry.code("DELETE", subject), registry.code("GET", f"{subject}/versions")) == (
        40404,
        40401,
    )
    assert name not in registry.get("/subjects") and name in registry.get("/subjects?deleted=true")
    assert "schema" in registry.get(f"/schemas/ids/{first}")

    assert registry.call("DELETE", f"{subject}?permanent=true") == [1, 2, 3]
    assert registry.code("GET", f"/schemas/ids/{first}") == 40403
    assert registry.register(name, record(name)) > second


def test_what_is_referred_to_cannot_be_deleted(registry, name):
    registry.register(f"{name}-inner", record("Inner", "a"))
    outer = {"type": "record", "name": name, "fields": [{"name": "inner", "type": "Inner"}]}
    assert (
        "the type Inner is undefined"
        in registry.refusal("POST", f"/subjects/{name}/versions", avro(outer)).message
    )
    id = registry.register(name, avro(outer, references=[reference("Inner", f"{name}-inner", -1)]))
    assert registry.get(f"/schemas/ids/{id}")["references"] == [reference("Inner", f"{name}-inner")]
    assert registry.get(f"/subjects/{name}-inner/versions/1/referencedby") == [id]
    assert registry.code("DELETE", f"/subjects/{name}-inner") == 42206

    # A change that lies only in the reference counts too.
    registry.call("PUT", f"/config/{name}-inner", {"compatibility": "NONE"})
    registry.register(f"{name}-inner", record("Inner", "a", "b"))
    (problem,) = registry.problems(
        name, avro(outer, references=[reference("Inner", f"{name}-inner", 2)])
    )
    assert "at inner.b," in problem
    registry.call("DELETE", f"/subjects/{name}")
    assert registry.call("DELETE", f"/subjects/{name}-inner") == [1, 2]


def test_modes(new_broker):
    registry = Registry(new_broker().start())
    assert registry.call("PUT", "/mode", {"mode": "IMPORT"}) == {"mode": "IMPORT"}
    assert registry.register("a", record("A", id=500, version=7)) == 500
    assert registry.code("POST", "/subjects/b/versions", record("B", id=500)) == 42205
    assert registry.code("POST", "/subjects/b/versions", record("B")) == 42205
    registry.call("PUT", "/mode", {"mode": "READONLY"})
    assert registry.register("a", record("A")) == 500
    assert (
        registry.code("POST", "/subjects/b/versions", record("B"))
        == registry.code("DELETE", "/subjects/a")
        == 42205
    )
    registry.call("PUT", "/mode/a", {"mode": "READWRITE"})
    assert registry.register("a", record("A", "x?")) == 501
    assert registry.get("/subjects/a/versions") == [7, 8]


def test_a_context_has_ids_of_its_own(new_broker):
    registry = Registry(new_broker().start())
    assert [registry.register(it, record(name)) for it, name in (("a", "A"), (":.x:a", "B"))] == [
        1,
        1,
    ]
    assert '"A"' in registry.get("/schemas/ids/1")["schema"]
    assert '"B"' in registry.get("/schemas/ids/1?subject=:.x:a")["schema"]
    assert (registry.get("/contexts"), registry.get("/subjects?subjectPrefix=a")) == (
        [".", ".x"],
        ["a"],
    )


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (
            json_schema({"type": "object", "title": "T"}),
            json_schema({"title": "T", "type": "object"}),
        ),
        (
            protobuf("message M { bool a = 1; bool b = 2; }"),
            protobuf("message M { bool b = 2; bool a = 1; }"),
        ),
    ],
)
def test_normalisation_ignores_an_order_that_means_nothing(registry, name, one, other):
    id = registry.register(name, one)
    assert registry.code("POST", f"/subjects/{name}", other) == 40403
    assert registry.register(name, other, "?normalize=True") == id
    registry.call("PUT", f"/config/{name}", {"normalize": True})
    assert registry.register(name, other) == id


RICH = r"""syntax = "proto2"; package a.b;
import "google/type/money.proto"; import "confluent/meta.proto";
import "confluent/type/decimal.proto";
option java_package = "x\"y";
message M {
  message First {}
  map<string, N> by_name = 1;
  message N { optional M up = 1; enum M2 { Z = 0; } }
  optional string text = 2 [default = "é\n", json_name = "T",
    (confluent.field_meta) = { doc: "d",
      params: [{key: "b", value: "2"}, {key: "a", value: "1"}] }];
  optional bytes raw = 3 [default = "\001'\""];
  oneof choice { google.type.Money money = 4; confluent.type.Decimal amount = 5; }
  repeated group Item = 6 { required sint64 n = 1 [default = -5]; }
  reserved 8 to 10, 12; reserved "old"; extensions 100 to max;
}
message N { optional M.N inner = 1; optional N own = 2; optional double d = 3 [default = -inf]; }
enum E { option allow_alias = true; B = 1; A = 0 [deprecated = true]; C = 1; reserved 5 to max; }
extend M { optional E e = 100; }
service S { rpc Call(stream M) returns (N); }
"""


def test_protobuf_is_the_same_as_text_and_as_a_descriptor(registry, name):
    id = registry.register(name, protobuf(RICH))
    text = registry.get(f"/schemas/ids/{id}")["schema"]
    serialized = registry.get(f"/schemas/ids/{id}?format=serialized")["schema"]
    for form in text, serialized:
        assert registry.register(f"{name}2", {"schemaType": "PROTOBUF", "schema": form}) == id
    first, second = FileDescriptorProto.FromString(b64decode(serialized)).message_type
    assert [it.name for it in first.nested_type] == ["First", "ByNameEntry", "N", "Item"]
    assert [it.type_name for it in second.field[:2]] == [".a.b.M.N", ".a.b.N"]
    assert (first.field[1].default_value, first.field[1].json_name) == ("é\n", "T")
    assert 'params: { key: "a", value: "1" }' in text


def test_nothing_is_read_from_a_file_or_a_url(registry, name, tmp_path):
    (tmp_path / "a.json").write_text("{}")
    (tmp_path / "a.proto").write_text('syntax = "proto3";')
    with socket.create_server((HOST, 0)) as server:
        url = f"http://{HOST}:{server.getsockname()[1]}/a.json"
        for schema in [
            json_schema({"$ref": url}),
            json_schema({"$id": url, "items": {"$ref": "b.json"}}),
            json_schema({"$ref": (tmp_path / "a.json").as_uri()}),
            protobuf(f'import "{tmp_path}/a.proto";'),
        ]:
            assert registry.code("POST", f"/subjects/{name}/versions", schema) == 42201
        registry.register(name, json_schema({"$schema": url}))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def chain(count, link):
    """JSON Schema definitions, each of which is `link` of a reference to the next."""
    definitions = {str(it): link({"$ref": f"#/definitions/{it + 1}"}) for it in range(count)}
    return json_schema({"$ref": "#/definitions/0", "definitions": definitions | {str(count): {}}})


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"schema": "[" * 100_000}, "nests deeper"),
        (protobuf("message M { " * 10_000), "nests deeper"),
        (avro({"type": "string", "doc": "x" * 2**20}), "schema.registry.max.schema.bytes"),
        (json_schema({"allOf": [{"$ref": "#"}]}), "form a loop"),
        (chain(5000, lambda next: next), "a chain longer"),
        (chain(15, lambda next: {"allOf": [next, next, next]}), "subschemas apply to one value"),
        (json_schema({"type": "strng"}), "at /type"),
        (protobuf("message M {\n int32 a = 1 }"), "line 2:"),
    ],
    ids=range(8),
)
def test_a_bad_schema_is_refused_with_its_cause(registry, name, schema, reason):
    refusal = registry.refusal("POST", f"/subjects/{name}/versions", schema)
    assert refusal.code == 42201 and reason in refusal.message


def test_long_chains_of_types_end_no_broker(registry, name):
    def linked(count):
        links = [
            {
                "type": "record",
                "name": f"R{it}",
                "fields": [{"name": "f", "type": f"R{it - 1}" if it else "int"}],
            }
            for it in range(count)
        ]
        return avro(
            {
                "type": "record",
                "name": "Top",
                "fields": [{"name": f"f{it}", "type": link} for it, link in enumerate(links)],
            }
        )

    deep = chain(5000, lambda next: {"properties": {"a": next}})
    registry.register(name, deep)
    assert registry.problems(name, deep) == [
        "the new schema cannot read version 1: the schemas are too complex to compare"
    ]
    registry.register(f"{name}1", usual := chain(1000, lambda next: {"properties": {"a": next}}))
    assert registry.problems(f"{name}1", usual) == []
    registry.register(f"{name}2", linked(5000))
    assert registry.problems(f"{name}2", linked(5000)) == []


def test_the_number_of_versions_has_a_limit(new_broker):
    registry = Registry(new_broker({"schema.registry.max.versions": 2}).start())
    assert [registry.register(it, record(it)) for it in "AB"] == [1, 2]
    assert (
        "schema.registry.max.versions"
        in registry.refusal("POST", "/subjects/C/versions", record("C")).message
    )
    for query in "", "?permanent=true":
        registry.call("DELETE", f"/subjects/A{query}")
    assert registry.register("C", record("C")) == 3


def test_it_can_have_a_port_of_its_own_or_be_off(new_broker):
    (port,) = free_ports(1)
    usual = Registry(broker := new_broker({"schema.registry.listener": f"{HOST}:{port}"}).start())
    own = Registry(broker)
    own.port, own.prefix = port, ""
    assert own.register("a", record("A")) == 1
    assert usual.get("/subjects") == own.get("/subjects/") == ["a"]
    assert usual.get("") == usual.get("/") == {} and own.code("GET", "/metrics") == 404
    assert (
        Registry(new_broker({"schema.registry.enable": "false"}).start()).raw("GET", "/subjects")[0]
        == 404
    )
