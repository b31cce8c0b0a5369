"""The main job, with each client at its default settings."""

from collections import Counter

import pytest

from clients.admin import Admin
from clients.catalog import CLIENTS
from clients.samples import by_partition, varied, without_times

PARTITIONS = 3


def per_partition(records):
    return dict(Counter(record.partition for record in records))


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_a_group_resumes_at_its_commit_after_a_restart(new_broker, client):
    broker = new_broker().start()
    admin = Admin(broker)
    topic = admin.create_topic(PARTITIONS)
    early = [record for each in range(PARTITIONS) for record in varied(client, each)]
    client.produce(broker, topic, early)

    # Stopping half way leaves a commit in the middle of a partition.
    before = client.consume(broker, topic, "readers", len(early) // 2)
    assert admin.committed("readers") == per_partition(before)

    broker.stop()
    broker.start()
    admin = Admin(broker)
    admin.wait_for_topic(topic, PARTITIONS)
    late = [r for each, end in per_partition(early).items() for r in varied(client, each, end)]
    client.produce(broker, topic, late)
    after = client.consume(broker, topic, "readers", len(early) + len(late) - len(before))

    sent, received = by_partition(early + late), by_partition(before + after)
    if not client.sets_timestamps:
        sent, received = without_times(sent), without_times(received)
    assert received == sent
    assert admin.committed("readers") == per_partition(sent)
