"""Sets a broker up for a test and looks at its state, through confluent-kafka's admin client."""

import time
import uuid
from collections.abc import Callable, Mapping

from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewPartitions, NewTopic
from harness.broker import Service
from harness.login import login_at
from harness.wire import Connection


def unique(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain until {what}")
        time.sleep(0.05)


class Admin:
    def __init__(self, broker: Service):
        self._broker = broker
        self._client = self._new_client()

    def _new_client(self) -> AdminClient:
        login = login_at(self._broker.port).librdkafka()
        return AdminClient({"bootstrap.servers": self._broker.address, "log_level": 0, **login})

    def create_topic(self, partitions: int = 1, config: Mapping[str, str] | None = None) -> str:
        """Returns the name of a new topic, once all its partitions are served."""
        name = unique("topic")
        request = NewTopic(name, partitions, config=dict(config or {}))
        self._client.create_topics([request])[name].result()
        self.wait_for_topic(name, partitions)
        return name

    def grow_topic(self, topic: str, partitions: int) -> None:
        self._client.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        self.wait_for_topic(topic, partitions)

    def wait_for_topic(self, topic: str, partitions: int) -> None:
        """Kafka confirms a topic, or a start, a moment before it serves the partitions.

        This asks directly, because librdkafka would cache an answer that came too early.
        """
        wanted = [{"partition_index": each, "timestamp": -1} for each in range(partitions)]
        topics = [{"name": topic, "partitions": wanted}]
        with Connection(self._broker.port) as connection:

            def is_served() -> bool:
                reply = connection.call("ListOffsets", 1, replica_id=-1, topics=topics)
                return not any(each["error_code"] for each in reply["topics"][0]["partitions"])

            wait_until(is_served, f"{topic} is served")

    def delete_topic(self, topic: str) -> None:
        self._client.delete_topics([topic])[topic].result()

    def end_offset(self, topic: str, partition: int) -> int:
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        return self.look_up(topic, partition, latest)[0]

    def look_up(self, topic: str, partition: int, spec: OffsetSpec) -> tuple[int, int]:
        """The offset and the timestamp that ListOffsets gives."""
        (future,) = self._client.list_offsets({TopicPartition(topic, partition): spec}).values()
        found = future.result()
        return found.offset, found.timestamp

    def committed(self, group: str) -> dict[int, int]:
        """The offsets above zero, by partition, of a group that reads one topic."""
        request = ConsumerGroupTopicPartitions(group)
        found = self._client.list_consumer_group_offsets([request])[group].result()
        return {each.partition: each.offset for each in found.topic_partitions if each.offset > 0}

    def group_type(self, group: str) -> str:
        """Either "classic" or "consumer"."""
        found = self._client.describe_consumer_groups([group])[group].result()
        return str(found.type.name.lower())

    def stable_assignment(self, group: str) -> dict[str, set[int]] | None:
        """The partitions of each member by client id, or None unless the group is stable."""
        # One that knows a coordinator goes on waiting for it, once Metadata has left that out.
        client = self._new_client()
        found = client.describe_consumer_groups([group])[group].result()
        if found.state.name != "STABLE":
            return None
        return {
            member.client_id: {each.partition for each in member.assignment.topic_partitions}
            for member in found.members
        }
