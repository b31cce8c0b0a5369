"""The kafka-python driver."""

import sys

from kafka import KafkaConsumer, KafkaProducer

from clients.drivers.lines import Record, parse_all


def produce(address: str, topic: str, codec: str, acks: str) -> None:
    settings: dict[str, object] = {}
    if codec != "default":
        settings["compression_type"] = None if codec == "none" else codec
    if acks != "default":
        settings["acks"] = acks if acks == "all" else int(acks)
    with KafkaProducer(bootstrap_servers=address, **settings) as producer:
        sent = [
            producer.send(
                topic,
                partition=record.partition,
                timestamp_ms=record.timestamp,
                key=record.key,
                value=record.value,
                headers=list(record.headers),
            )
            for record in parse_all(sys.stdin)
        ]
        for future in sent:
            future.get()


def consume(address: str, topic: str, group: str, count: str) -> None:
    with KafkaConsumer(
        topic, bootstrap_servers=address, group_id=group, auto_offset_reset="earliest"
    ) as consumer:
        left = int(count)
        while left:
            for messages in consumer.poll(timeout_ms=1000, max_records=left).values():
                for each in messages:
                    place = each.partition, each.offset, each.timestamp
                    print(Record(*place, each.key, each.value, tuple(each.headers)).line())
                left -= len(messages)
        consumer.commit()


if __name__ == "__main__":
    {"produce": produce, "consume": consume}[sys.argv[1]](*sys.argv[2:])
