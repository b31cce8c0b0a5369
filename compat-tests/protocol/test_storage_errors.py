"""Clients from before KAFKA_STORAGE_ERROR are sent to look for another leader (KIP-112)."""

import pytest
from durability.disk import Disk
from harness import calls
from harness.codes import KAFKA_STORAGE_ERROR, NOT_LEADER_OR_FOLLOWER
from harness.records import batch_of
from harness.wire import Connection

pytestmark = pytest.mark.klamm_only


def test_old_versions_get_a_code_that_they_know(new_broker, shim, random):
    broker = new_broker()
    disk = Disk(broker.data.parent, shim, random)
    broker.data = broker.settings["log.dirs"] = disk.root / "data"
    with Connection(broker.start(disk.env()).port) as connection:
        topic = calls.create_served_topic(connection, "failing")
        disk.begin("fail-syncs")

        def produce(version):
            request = calls.produce_request(topic, batch_of(b"refused"))
            return calls.produced(connection.call("Produce", version, **request))["error_code"]

        def fetch(version):
            reply = connection.call("Fetch", version, topics=[calls.fetch_topic(topic, {0: 0})])
            return calls.fetched(reply)["error_code"]

        assert [produce(4), fetch(6)] == [KAFKA_STORAGE_ERROR] * 2
        assert [produce(3), fetch(4), fetch(5)] == [NOT_LEADER_OR_FOLLOWER] * 3
