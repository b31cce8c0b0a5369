"""The confluent-kafka driver."""

import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from clients.drivers.lines import Headers, Record, parse_all, serve_visits


def produce(address: str, topic: str, codec: str, acks: str) -> None:
    settings = {"bootstrap.servers": address, "compression.type": codec, "acks": acks}
    producer = Producer({name: value for name, value in settings.items() if value != "default"})
    outcomes: list[KafkaError | None] = []
    for record in parse_all(sys.stdin):
        producer.produce(
            topic,
            partition=record.partition,
            timestamp=record.timestamp,
            key=record.key,
            value=record.value,
            headers=list(record.headers),
            on_delivery=lambda error, _: outcomes.append(error),
        )
    producer.flush()
    for error in outcomes:
        if error is not None:
            raise KafkaException(error)


def consume(address: str, topic: str, group: str, count: str) -> None:
    consumer = _consumer(address, group, {})
    consumer.subscribe([topic])
    left = int(count)
    while left:
        if (message := consumer.poll(1)) is not None:
            print(_line(message))
            left -= 1
    consumer.close()  # Commits what `poll` has returned.


def member(address: str, topic: str, group: str, name: str, *settings: str) -> None:
    def report(*words: object) -> None:
        sys.stdout.write(" ".join(map(str, [name, *words])) + "\n")
        sys.stdout.flush()

    def reporter(event: str) -> Callable[[Consumer, list[TopicPartition]], None]:
        return lambda _, partitions: report(event, *(each.partition for each in partitions))

    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    extra = dict(each.split("=", 1) for each in settings)
    consumer = _consumer(address, group, {"client.id": name, **extra})
    consumer.subscribe([topic], on_assign=reporter("assigned"), on_revoke=reporter("revoked"))
    while not stopping.is_set():
        if (message := consumer.poll(0.1)) is not None:
            report("record", _line(message))
    consumer.close()


def visit(address: str, topic: str, value: str, settings: dict[str, str]) -> str:
    errors: list[KafkaError | None] = []
    options: dict[str, Any] = {**settings, "error_cb": errors.append, "log_level": 0}
    if settings.get("sasl.mechanism") == "OAUTHBEARER":
        options["oauth_cb"] = lambda _: (settings["sasl.password"], time.time() + 3600)

    producer = Producer({"bootstrap.servers": address, **options})
    producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error))
    while not errors:
        producer.poll(0.05)
    producer.purge()
    if errors[0] is not None:
        raise ConnectionError(errors[0].str())

    with closing(_consumer(address, topic, options | {"fetch.wait.max.ms": 20})) as consumer:
        consumer.subscribe([topic])
        message = consumer.poll(60)
    if message is None or message.error():
        raise ConnectionError(message and message.error(), errors)
    return (message.value() or b"").decode()


def _consumer(address: str, group: str, extra: dict[str, Any]) -> Consumer:
    return Consumer(
        {"bootstrap.servers": address, "group.id": group, "auto.offset.reset": "earliest", **extra}
    )


def _line(message: Message) -> str:
    partition, offset = message.partition(), message.offset()
    if message.error() or partition is None or offset is None:
        raise KafkaException(message.error())
    _, timestamp = message.timestamp()
    headers = cast(Headers, tuple(message.headers() or ()))
    return Record(partition, offset, timestamp, message.key(), message.value(), headers).line()


if __name__ == "__main__":
    commands: dict[str, Callable[..., None]] = {
        "produce": produce,
        "consume": consume,
        "member": member,
        "visit": partial(serve_visits, visit),
    }
    commands[sys.argv[1]](*sys.argv[2:])
