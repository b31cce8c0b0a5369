"""The confluent-kafka driver."""

import signal
import sys
import threading
from collections.abc import Callable
from typing import cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from clients.drivers.lines import Headers, Record, parse_all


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


def _consumer(address: str, group: str, extra: dict[str, str]) -> Consumer:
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
    }
    commands[sys.argv[1]](*sys.argv[2:])
