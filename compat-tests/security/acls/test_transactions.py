"""Transactions under ACLs: brokers verify writes and deliver markers over secured listeners."""

import struct
from contextlib import ExitStack

import pytest
from cluster.replicated import Replicated
from harness import calls
from harness.acl_calls import (
    AUTHORIZER,
    CLUSTER_NAME,
    Acl,
    Operation,
    Resource,
    listed_acls,
    replace_acls,
)
from harness.codes import TRANSACTIONAL_ID_NOT_FOUND, UNKNOWN_LEADER_EPOCH
from harness.sasl import PLAIN, SCRAM_512
from harness.schema import UNKNOWN_TAGS
from harness.transactions import (
    ABORT,
    COMMIT,
    TRANSACTION_KEY,
    Transactor,
    codes,
    describe_transaction,
    marker,
    read_committed,
    stable_offset,
    stable_offsets,
)
from harness.wire import Connection

from security.guarded import ALICE

ID, GROUP = "payments", "shop"
RIGHTS = {
    Acl(f"User:{ALICE}", Operation.WRITE, Resource.TRANSACTIONAL_ID, ID),
    Acl(f"User:{ALICE}", Operation.WRITE, Resource.TOPIC, "*"),
    Acl(f"User:{ALICE}", Operation.READ, Resource.TOPIC, "*"),
    Acl(f"User:{ALICE}", Operation.READ, Resource.GROUP, GROUP),
}
LOGINS = [PLAIN, None, pytest.param(SCRAM_512, marks=pytest.mark.klamm_only)]


def coordinator(connections, key, key_type):
    def find():
        return connections[1].call("FindCoordinator", 3, key=key, key_type=key_type)["node_id"]

    calls.wait_until(lambda: find() > 0, f"the coordinator of {key}")
    return connections[find()]


@pytest.mark.parametrize("mechanism", LOGINS, ids=str)
def test_a_transaction_spans_a_secured_cluster(secured_cluster, mechanism):
    secured = secured_cluster(mechanism, AUTHORIZER | {"transaction.state.log.num.partitions": 1})
    cluster = secured.cluster
    # Each broker leads one, so two of them must ask the coordinator and be sent markers.
    topics = {id: Replicated(cluster, [id, id % 3 + 1]).topic for id in (1, 2, 3)}
    with ExitStack() as stack:
        replace_acls(stack.enter_context(cluster.connect()), *RIGHTS)
        alice = {}
        for node in cluster.brokers:
            admin = stack.enter_context(node.connect())
            calls.wait_until(lambda a=admin: listed_acls(a) == RIGHTS, f"the ACLs on {node}")
            alice[node.id] = stack.enter_context(Connection(node.port, key=secured.login(ALICE)))
        home, group_home = coordinator(alice, ID, TRANSACTION_KEY), coordinator(alice, GROUP, 0)
        calls.wait_until(
            lambda: describe_transaction(home, ID)["error_code"] == TRANSACTIONAL_ID_NOT_FOUND,
            "the transactions to load",
        )
        # Kafka asks its controller for a block of producer ids only when the first is needed.
        calls.wait_until(lambda: not calls.init_producer(home)["error_code"], "producer ids")
        asked = calls.offset_fetch_request(GROUP)
        calls.wait_until(lambda: codes(group_home.call("OffsetFetch", 8, **asked)) == {0}, GROUP)
        for name in "__transaction_state", "__consumer_offsets", *(t.name for t in topics.values()):
            cluster.wait_for_isr(name)

        producer = Transactor(home, ID).start()
        for value, offset, outcome in [(b"committed", 1, COMMIT), (b"aborted", 2, ABORT)]:
            for id, topic in topics.items():
                producer.but(caller=alice[id]).write(topic, value)
            producer.but(caller=group_home).stage(GROUP, topics[1], {0: offset})
            producer.finish(outcome)

        for id, topic in topics.items():
            assert stable_offset(alice[id], topic) == 4
            assert [each["value"] for each in read_committed(alice[id], topic)] == [b"committed"]
        assert stable_offsets(group_home, GROUP, topics[1])["committed_offset"] == 1


@pytest.mark.klamm_only
def test_the_private_field_of_a_marker_counts_only_from_a_node(admin, alice, scene):
    producer = Transactor(admin, scene.transactional_id).start()
    producer.write(scene.topic, b"hanging")
    replace_acls(admin, Acl(f"User:{ALICE}", Operation.ALTER, Resource.CLUSTER, CLUSTER_NAME))
    abort = marker(producer, ABORT, scene.topic)
    leader_epoch_99 = {10_000: struct.pack(">i", 99)}
    abort["topics"][0][UNKNOWN_TAGS] = leader_epoch_99

    # The brokers log in as the administrator.
    assert codes(admin.call("WriteTxnMarkers", 1, markers=[abort])) == {UNKNOWN_LEADER_EPOCH}
    assert stable_offset(admin, scene.topic) == 2
    assert codes(alice.call("WriteTxnMarkers", 1, markers=[abort])) == {0}
    assert stable_offset(admin, scene.topic) == 4
