"""Seeded pairs of schemas. Other implementations judge what klamm says of each pair."""

import json
import subprocess
from base64 import b64decode, b64encode
from collections import Counter
from random import Random

import pytest
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from jsonschema import Draft7Validator

from schemas import generators
from schemas.registry import avro, json_schema, protobuf
from schemas.serializers import PREPARE

pytestmark = pytest.mark.klamm_only


@pytest.fixture
def seeds(full):
    return range(20_000 if full else 600)


@pytest.mark.timeout(1800)
def test_avro_agrees_with_java(registry, name, seeds):
    pairs = []
    for seed in seeds:
        pair = [generators.Avro(seed, change).schema() for change in (0, 0.08)]
        pairs.append(pair[:: 1 if seed % 2 else -1])
    lines = "".join("\t".join(map(json.dumps, pair)) + "\n" for pair in pairs)
    judged = subprocess.run([PREPARE, "avro"], input=lines, capture_output=True, text=True)
    assert judged.returncode == 0, judged.stderr

    verdicts = Counter()
    for seed, (reader, writer), line in zip(seeds, pairs, judged.stdout.splitlines(), strict=True):
        verdict, layout = line.split("\t")
        id = registry.register(f"{name}{seed}", avro(writer))
        problems = registry.problems(f"{name}{seed}", avro(reader))
        assert (not problems) == (verdict == "COMPATIBLE"), (seed, reader, writer, problems)
        assert registry.get(f"/schemas/ids/{id}")["schema"] == layout
        verdicts[verdict] += reader != writer
    assert min(verdicts["COMPATIBLE"], verdicts["INCOMPATIBLE"]) > len(seeds) / 6


@pytest.mark.timeout(1800)
def test_a_compatible_json_schema_accepts_all_that_the_writer_sends(registry, name, seeds):
    values = [generators.json_value(Random(seed)) for seed in range(300)] + list(generators.SCALARS)
    outcomes = Counter()
    for seed in seeds:
        random = Random(seed)
        first = generators.json_schema(random)
        reader, writer = random.sample([first, generators.changed_json_schema(random, first)], 2)
        registry.register(f"{name}{seed}", json_schema(writer))
        assert registry.problems(f"{name}{seed}", json_schema(writer | {"title": "Same"})) == [], (
            writer
        )
        problems = registry.problems(f"{name}{seed}", json_schema(reader))
        written = filter(Draft7Validator(writer).is_valid, values)
        refused = next(([it] for it in written if not Draft7Validator(reader).is_valid(it)), None)
        assert problems or not refused, (seed, reader, writer, refused)
        outcomes["compatible" if not problems else "shown" if refused else "not shown"] += 1
    print(outcomes)
    # A checker that refused everything would pass the rest.
    assert outcomes["compatible"] > len(seeds) / 2 and outcomes["not shown"] < len(seeds) / 8


def message_class(file):
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())["p.M"]


def is_read_whole(written, read):
    """Whether each field that both sides know has come through with its value."""
    for field, value in written.ListFields():
        own = read.DESCRIPTOR.fields_by_number.get(field.number)
        if own is None:
            continue
        if own not in dict(read.ListFields()):
            return False
        got = getattr(read, own.name)
        value, got = (it[0] if of.is_repeated else it for it, of in ((value, field), (got, own)))
        if field.message_type and own.message_type:
            if not is_read_whole(value, got):
                return False
        elif (value, got) not in ((value, value), ("x", b"x"), (b"x", "x")):
            return False
    return read.IsInitialized()


def reads_back(written, reader):
    try:
        return is_read_whole(written, reader.FromString(written.SerializeToString()))
    except Exception as error:
        assert type(error).__name__ == "DecodeError"
        return False


@pytest.mark.timeout(1800)
def test_a_compatible_protobuf_file_reads_all_that_the_writer_sends(registry, name, seeds):
    def as_schema(file):
        return {"schemaType": "PROTOBUF", "schema": b64encode(file.SerializeToString()).decode()}

    outcomes = Counter()
    for seed in seeds:
        random = Random(seed)
        reader, writer = random.sample([generators.proto_file(seed, it) for it in (0, 0.1)], 2)
        id = registry.register(f"{name}{seed}", as_schema(writer))
        problems = registry.problems(f"{name}{seed}", as_schema(reader))
        # The writer's class comes from what the registry gives back, after its way through text.
        served = registry.get(f"/schemas/ids/{id}?format=serialized")["schema"]
        writer_class, reader_class = (
            message_class(FileDescriptorProto.FromString(b64decode(served))),
            message_class(reader),
        )
        messages = [writer_class() for _ in range(30)]
        for message in messages:
            generators.fill_message(random, message)
        assert all(reads_back(message, message_class(writer)) for message in messages[:3])
        is_whole = all(reads_back(message, reader_class) for message in messages)
        assert problems or is_whole, (seed, reader, writer)
        outcomes["compatible" if not problems else "not shown" if is_whole else "shown"] += (
            reader != writer
        )
    print(outcomes)
    assert min(outcomes["compatible"], outcomes["shown"]) > len(seeds) / 8


OBJECT = {"type": "object", "properties": {"a": {"type": "integer"}}}
CLOSED = OBJECT | {"additionalProperties": False}
WITH_B = {"properties": {"a": {"type": "integer"}, "b": {"type": "string"}}}


def event(kind):
    return {"type": "object", "required": ["kind"], "properties": {"kind": {"const": kind}}}


def fields(**types):
    listed = [{"name": name, "type": type} for name, type in types.items()]
    return {"type": "record", "name": "R", "fields": listed}


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (avro(fields(a="int")), avro(fields(a="long")), None),
        (
            avro(fields(a="int")),
            avro(fields(a="int", b="int")),
            "at b, the writer lacks this field",
        ),
        (avro(fields(a="long")), avro(fields(a="int")), "at a, the reader's type int cannot read"),
        (json_schema(CLOSED), json_schema(CLOSED | WITH_B), None),
        (
            json_schema(OBJECT),
            json_schema(OBJECT | WITH_B),
            "at b, the reader restricts this property",
        ),
        (
            json_schema(OBJECT),
            json_schema(OBJECT | {"required": ["a"]}),
            "at a, the reader requires",
        ),
        (json_schema({"oneOf": [event(1)]}), json_schema({"oneOf": [event(1), event(2)]}), None),
        (
            json_schema({"oneOf": [event(1), event(2)]}),
            json_schema({"oneOf": [event(1)]}),
            "at kind, the reader's enum or const lacks 2",
        ),
        (
            protobuf("message M { int32 a = 1; }"),
            protobuf("message M { int64 b = 1; bool c = 2; }"),
            None,
        ),
        (
            protobuf("message M { int32 a = 1; }"),
            protobuf("message M { string a = 1; }"),
            "at M.a, field 1 is string in the reader, and int32",
        ),
        (
            protobuf("message M {} message N {}"),
            protobuf("message M {}"),
            "the reader lacks the message N",
        ),
        (protobuf("package a; message M {}"), protobuf("package b; message M {}"), "package"),
        (
            protobuf("message M { oneof o { bool a = 1; bool b = 2; } }"),
            protobuf("message M { oneof o { bool a = 1; } }"),
            "at M.b, field 2 is in a oneof",
        ),
        (
            protobuf("message M { bool a = 1; bool b = 2; }"),
            protobuf("message M { oneof o { bool a = 1; bool b = 2; } }"),
            "the writer may set both",
        ),
        (avro("string"), json_schema({}), "the reader is JSON, and the writer AVRO"),
    ],
)
def test_a_refusal_names_the_field_and_the_reason(registry, name, old, new, reason):
    registry.register(name, old)
    if reason is None:
        registry.register(name, new)
    else:
        refusal = registry.refusal("POST", f"/subjects/{name}/versions", new)
        assert refusal.status == 409 and reason in refusal.message
