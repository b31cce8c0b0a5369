"""The schema registry. Kafka has none, so klamm is compared with itself."""

import io
import json
import re
import struct
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import fastavro
from harness.broker import Broker
from harness.ports import HOST
from schemas.registry import Registry, avro, framed, json_schema, protobuf

from benchmark.contender import Contender
from benchmark.rounds import Rounds
from benchmark.workloads import BY_DEFAULT, QUICK, Figures, Plan, Workload, megabytes_per_second

SCHEMAS = 100_000
FIELDS = 16
WORDS = "order customer paid shipped Berlin Lisbon express standard gift return".split()  # noqa: SIM905

LOOKUPS = "Lookups by id for each second of broker CPU"
LOAD_SECONDS, LOAD_MEMORY = "First answer after a restart (s)", "More resident memory (MiB)"
IDLE_MEMORY = "More resident memory, asked but empty (MiB)"
ID_CHECK = "Produce rate with ids checked / without"


def _resident_mebibytes(broker: Broker) -> float:
    assert broker.process
    [kibibytes] = re.findall(
        r"VmRSS:\s+(\d+)", Path(f"/proc/{broker.process.pid}/status").read_text()
    )
    return int(kibibytes) / 1024


def _stored_schema(id: int) -> dict[str, Any]:
    """About 1 KiB. Each subject has five versions."""
    fields = [
        {"name": f"field_{id}_{it}", "type": ["null", "string"], "default": None}
        for it in range(FIELDS)
    ]
    schema = json.dumps(
        {"type": "record", "name": "Event", "fields": fields}, separators=(",", ":")
    )
    return {"subject": f"topic-{id // 5}-value", "version": id % 5 + 1, "id": id, "schema": schema}


def _idle_mebibytes(home: Path, is_enabled: bool) -> float:
    with Broker("klamm", home, {"schema.registry.enable": is_enabled}) as broker:
        Registry(broker).raw("GET", "/subjects")
        time.sleep(1)
        return _resident_mebibytes(broker)


def play_lookups(rounds: Rounds, home: Path, plan: Plan) -> None:
    count = SCHEMAS // 10 if plan is QUICK else SCHEMAS
    broker = Broker("klamm", home)
    registry = Registry(broker)
    with broker:
        for first in range(1, count, 1000):
            registry.call(
                "POST", "/import", [_stored_schema(id) for id in range(first, first + 1000)]
            )
        broker.stop()
    lookups = Workload(
        "Lookups",
        "lookups",
        flags=(f"-http-address={HOST}:{broker.http_port}", f"-records={count}"),
    )
    for number in range(rounds.count):
        rounds.announce(number, "schema lookups", "klamm")
        with broker:
            before, start = _resident_mebibytes(broker), time.monotonic()
            registry.get(f"/schemas/ids/{count}")
            figures = {
                LOAD_SECONDS: time.monotonic() - start,
                LOAD_MEMORY: _resident_mebibytes(broker) - before,
            }
            result = Contender([broker]).run(lookups, plan.measurement)
        figures["Lookups by id for each second"] = result["operations"] / result["seconds"]
        figures[LOOKUPS] = result["operations"] / result["broker_cpu_seconds"]
        with TemporaryDirectory(dir=home) as own:
            with_it, without = (_idle_mebibytes(Path(own, str(it)), it) for it in (True, False))
        rounds.add_alone(
            f"A registry with {count:,} schemas", figures | {IDLE_MEMORY: with_it - without}
        )


def _samples(format: str) -> tuple[dict[str, Any], list[bytes]]:
    """A schema of strings and numbers, and payloads of about 200 bytes.

    The load generator overwrites the last eight bytes of a batch that is not compressed, so the
    binary formats end in a double.
    """
    random = Random(0)
    kinds = {f"f{it}": "string" if it % 2 else "long" for it in range(1, FIELDS)} | {
        "last": "double"
    }

    def value(kind: str) -> Any:
        return " ".join(random.sample(WORDS, 3)) if kind == "string" else random.randrange(100)

    values = [{name: value(kind) for name, kind in kinds.items()} for _ in range(1000)]
    if format == "JSON Schema":
        properties = {
            name: {"type": "string" if it == "string" else "number"} for name, it in kinds.items()
        }
        schema = json_schema({"type": "object", "properties": properties, "required": list(kinds)})
        return schema, [json.dumps(it, separators=(",", ":")).encode() for it in values]
    if format == "Protobuf":
        numbered = enumerate(kinds.items(), start=1)
        fields = "".join(
            f"{kind.replace('long', 'int64')} {name} = {it};" for it, (name, kind) in numbered
        )
        return protobuf(f"message M {{ {fields} }}"), [_protobuf_payload(it) for it in values]
    record = {
        "type": "record",
        "name": "R",
        "fields": [{"name": k, "type": v} for k, v in kinds.items()],
    }
    payloads = [io.BytesIO() for _ in values]
    for payload, each in zip(payloads, values, strict=True):
        fastavro.schemaless_writer(payload, record, each)
    return avro(record), [payload.getvalue() for payload in payloads]


def _protobuf_payload(value: dict[str, Any]) -> bytes:
    """Each tag, length and number fits into one byte, except for the tag of the double."""
    *small, last = value.values()
    payload = b"\0"
    for number, each in enumerate(small, start=1):
        is_text = isinstance(each, str)
        payload += (
            bytes([number << 3 | 2, len(each)]) + each.encode()
            if is_text
            else bytes([number << 3, each])
        )
    return payload + b"\x81\x01" + struct.pack("<d", last)


def play_validation(rounds: Rounds, home: Path, plan: Plan) -> None:
    switch = "-config=confluent.value.schema.validation=true"
    modes = {
        "off": (),
        "id": (switch,),
        "record": (switch, "-config=schema.validation.mode=record"),
    }
    with Broker("klamm", home) as broker:
        contender, registry = Contender([broker]), Registry(broker)

        def rate(format: str, mode: str, number: int) -> float:
            topic = f"{format.split()[0]}-{mode}-{number}"
            schema, payloads = _samples(format)
            id = registry.register(f"{topic}-value", schema)
            (file := home / "values").write_text("\n".join(framed(id, it).hex() for it in payloads))
            shape = "given-lz4" if format == "JSON Schema" else "given"
            flags = (f"-shape={shape}", f"-text={file}", f"-topic={topic}", *modes[mode])
            rounds.announce(number, f"{format}, validation {mode}", "klamm")
            contender.settle()
            return megabytes_per_second(
                contender.run(Workload(topic, "produce", BY_DEFAULT, flags), plan.measurement)
            )

        rate("Avro", "off", -1)
        for number in range(rounds.count):
            figures: Figures = {}
            for format in "Avro", "Protobuf", "JSON Schema":
                played = list(modes) if format == "Avro" else ["off", "record"]
                rates = {
                    mode: rate(format, mode, number) for mode in played[:: -1 if number % 2 else 1]
                }
                if "id" in rates:
                    figures[ID_CHECK] = rates["id"] / rates["off"]
                figures[f"{format}, whole records checked (MB/s)"] = rates["record"]
                figures[f"{format}, whole records checked / without"] = (
                    rates["record"] / rates["off"]
                )
            rounds.add_alone("Validation", figures)
