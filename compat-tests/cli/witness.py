"""Sets a scene and looks at the outcome through librdkafka, which shares no code with klamm."""

from collections.abc import Iterable, Mapping
from typing import Any

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic
from harness.cluster import wait_for

# Brokers apply metadata independently. The coordinator may not yet know a topic that another broker
# already lists, or that it leads a partition of the offsets topic, which the first commit creates.
COORDINATOR_NOT_READY = {
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
}


class Witness:
    def __init__(self, address: str, settings: Mapping[str, Any] | None = None):
        self.settings: dict[str, Any] = {"bootstrap.servers": address, **(settings or {})}
        self.admin = AdminClient(self.settings)

    def create(self, topic: str, partitions: int = 1, **options: Any) -> str:
        self.admin.create_topics([NewTopic(topic, partitions, **options)])[topic].result()
        wait_for(lambda: topic in self.topics(), topic)
        return topic

    def topics(self) -> dict[str, int]:
        """With their numbers of partitions."""
        topics = self.admin.list_topics(timeout=60).topics
        return {name: len(topic.partitions) for name, topic in topics.items()}

    def setting(self, topic: str, name: str) -> str:
        (described,) = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return str(described.result()[name].value)

    def producer(self, settings: Mapping[str, Any] | None = None) -> Producer:
        return Producer(self.settings | {"enable.idempotence": True} | dict(settings or {}))

    def write(
        self,
        topic: str,
        records: Iterable[Mapping[str, Any]],
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        producer = self.producer({"enable.idempotence": False} | dict(settings or {}))
        errors = []
        for record in records:
            producer.produce(topic, on_delivery=lambda error, _: errors.append(error), **record)
        assert producer.flush(60) == 0 and not any(errors), errors

    def fill(self, topic: str, count: int, partition: int = 0) -> None:
        """The values are the numbers from 0."""
        self.write(topic, [{"value": str(n), "partition": partition} for n in range(count)])

    def consumer(self, group: str, settings: Mapping[str, Any] | None = None) -> Consumer:
        own = {"group.id": group, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
        return Consumer(self.settings | own | dict(settings or {}))

    def read(self, topic: str) -> list[Any]:
        """Every record, by partition and offset."""
        consumer = self.consumer("witness", {"enable.partition.eof": True, "fetch.wait.max.ms": 10})
        unfinished = set(range(self.topics()[topic]))
        consumer.assign([TopicPartition(topic, index, -2) for index in unfinished])
        records = []
        while unfinished:
            record = consumer.poll(60)
            assert record is not None
            if error := record.error():
                assert error.name() == "_PARTITION_EOF", error
                unfinished -= {record.partition()}
            else:
                records.append(record)
        consumer.close()
        return sorted(records, key=lambda record: (record.partition(), record.offset()))

    def commit(self, group: str, topic: str, offsets: Mapping[int, int]) -> None:
        """Retries while the group's coordinator is not ready, which the admin client does not."""
        partitions = [TopicPartition(topic, index, offset) for index, offset in offsets.items()]
        request = ConsumerGroupTopicPartitions(group, partitions)
        errors: list[KafkaError] = []

        def is_committed() -> bool:
            nonlocal errors
            try:
                result = self.admin.alter_consumer_group_offsets([request])[group].result()
                errors = [each.error for each in result.topic_partitions if each.error]
            except KafkaException as refusal:
                errors = [refusal.args[0]]
            assert all(error.code() in COORDINATOR_NOT_READY for error in errors), errors
            return not errors

        try:
            wait_for(is_committed, f"an offset commit of {group}")
        except TimeoutError as timeout:
            timeout.add_note(f"The last errors were {errors}")
            raise

    def delete_records(self, topic: str, partition: int, before: int) -> None:
        (deleted,) = self.admin.delete_records([TopicPartition(topic, partition, before)]).values()
        deleted.result()

    def open_transaction(self, topic: str, value: str) -> Producer:
        """Returns the producer, which has written `value` to partition 0."""
        producer = self.producer({"transactional.id": topic})
        producer.init_transactions(60)
        producer.begin_transaction()
        producer.produce(topic, value, partition=0)
        assert producer.flush(60) == 0
        return producer

    def committed(self, group: str) -> dict[tuple[str, int], int]:
        request = ConsumerGroupTopicPartitions(group)
        result = self.admin.list_consumer_group_offsets([request])[group].result()
        return {(it.topic, it.partition): it.offset for it in result.topic_partitions}
