"""Quotas on three nodes, managed with Kafka's tool."""

from cluster.replicated import Replicated
from harness import calls
from harness.quota_calls import wait_for_quotas
from harness.records import batch_of
from harness.sasl import PLAIN
from harness.wire import Connection

from security.guarded import ALICE, BOB
from security.scene import error_codes


def test_a_change_holds_everywhere_and_after_a_restart(secured_cluster):
    secured = secured_cluster(PLAIN)
    partitions = [Replicated(secured.cluster, [id]) for id in (1, 2, 3)]

    def is_throttled(partition, user):
        leader = partition.leader()
        with leader.connect() as admin:
            wait_for_quotas(admin)
        request = calls.produce_request(partition.topic, batch_of(bytes(50_000)))
        with Connection(leader.port, key=secured.login(user)) as connection:
            reply = connection.call("Produce", 12, **request)
        assert not error_codes(reply)
        return reply["throttle_time_ms"] > 0

    def throttled(user):
        return [is_throttled(each, user) for each in partitions]

    quotas = "producer_byte_rate=1000,request_percentage=500"
    secured.tool(f"configs --alter --user {ALICE} --add-config {quotas}")
    assert (throttled(ALICE), throttled(BOB)) == ([True] * 3, [False] * 3)
    secured.restart()
    assert (throttled(ALICE), throttled(BOB)) == ([True] * 3, [False] * 3)
    described = secured.tool("configs --describe --entity-type users")
    assert f"'{ALICE}'" in described and "producer_byte_rate=1000" in described
    secured.tool(f"configs --alter --user {ALICE} --delete-config producer_byte_rate")
    assert throttled(ALICE) == [False] * 3
