"""One share consumer, as a process that prints what it does. It leaves after `POLLS` polls.

It prints a line of JSON for each poll and each commit: a list of [event, time, partition,
offset, delivery count, the record's name].
"""

import json
import signal
import sys
import time
from contextlib import suppress
from enum import StrEnum
from typing import Any

from confluent_kafka import AcknowledgeType, KafkaException, ShareConsumer
from durability.clients import parse_value
from durability.history import Value

POLLS = 300
COMMIT_SECONDS = 10
STUCK_AFTER_SECONDS = 30


class Event(StrEnum):
    DELIVERED = "delivered"
    CONFIRMED = "confirmed"


def answer_to(value: Value, delivery_count: int) -> AcknowledgeType:
    """Of 100 records, 5 are rejected, 1 is always released, and 10 are released once."""
    if value.sequence % 20 == 3:
        return AcknowledgeType.REJECT
    if value.sequence % 100 == 7 or (value.sequence % 10 == 1 and delivery_count == 1):
        return AcknowledgeType.RELEASE
    return AcknowledgeType.ACCEPT


def _report(event: Event, moment: float, messages: list[Any]) -> None:
    rows = [
        [
            event,
            moment,
            each.partition(),
            each.offset(),
            each.delivery_count(),
            parse_value(each.value() or b""),
        ]
        for each in messages
    ]
    print(json.dumps(rows), flush=True)


def _work(consumer: ShareConsumer, idle_since: float) -> float:
    """A fetch can outlast several polls, so all that is known is that it was sent after the
    consumer had last finished some records. Returns that time."""
    messages = list(consumer.poll(0.1))
    assert not (errors := [each.error() for each in messages if each.error()]), errors
    _report(Event.DELIVERED, idle_since, messages)
    if not messages:
        return idle_since
    for each in messages:
        answer = answer_to(parse_value(each.value() or b""), each.delivery_count() or 0)
        consumer.acknowledge(each, answer)
    results = consumer.commit_sync(COMMIT_SECONDS)
    confirmed = {each.partition for each, error in results.items() if error is None}
    now = time.monotonic()
    _report(Event.CONFIRMED, now, [each for each in messages if each.partition() in confirmed])
    return now


def main(topic: str, settings: dict[str, Any]) -> None:
    consumer = ShareConsumer(settings | {"share.acknowledgement.mode": "explicit"})
    consumer.subscribe([topic])
    idle_since = time.monotonic()
    for _ in range(POLLS):
        # SIGALRM ends the process.
        signal.alarm(STUCK_AFTER_SECONDS)
        try:
            idle_since = _work(consumer, idle_since)
        except KafkaException as error:
            if error.args[0].fatal():
                raise
    with suppress(KafkaException):
        consumer.close()


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
