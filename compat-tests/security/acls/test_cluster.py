"""ACLs on three nodes, managed with Kafka's tool."""

from cluster.kills import kill_under_load
from cluster.replicated import Replicated
from harness import calls, codes
from harness.acl_calls import AUTHORIZER, listed_acls
from harness.sasl import PLAIN
from harness.wire import Connection

from security.guarded import ALICE

RIGHTS = f"--allow-principal User:{ALICE} --producer --topic ord --resource-pattern-type prefixed"


def test_a_change_holds_everywhere_and_after_a_restart(secured_cluster):
    secured = secured_cluster(PLAIN, AUTHORIZER)
    cluster = secured.cluster
    for name in "orders", "orders-closed":
        Replicated(cluster, [1, 2, 3], name=name)

    def view(node):
        with Connection(node.port, key=secured.login(ALICE)) as alice:
            return [each["name"] for each in alice.call("Metadata", 12, topics=None)["topics"]]

    def expect(*names):
        calls.wait_until(lambda: all(view(n) == [*names] for n in cluster.brokers), f"{names}")

    expect()
    secured.tool(f"acls --add {RIGHTS}")
    secured.tool(f"acls --add --deny-principal User:{ALICE} --operation All --topic orders-closed")
    expect("orders")
    secured.restart()
    assert [view(node) for node in cluster.brokers] == [["orders"]] * 3

    listed = secured.tool("acls --list --topic orders --resource-pattern-type match")
    assert f"principal=User:{ALICE}, host=*, operation=WRITE, permissionType=ALLOW" in listed
    assert "DENY" not in listed
    secured.tool(f"acls --remove --force {RIGHTS}")
    expect()
    with cluster.connect() as admin:
        assert [each.resource_name for each in listed_acls(admin)] == ["orders-closed"]


def test_a_broker_passes_on_who_is_calling(secured_cluster):
    """Otherwise the controller would take the change for the broker's own."""
    secured = secured_cluster(PLAIN, AUTHORIZER)
    for node in secured.cluster.brokers:
        with Connection(node.port, key=secured.login(ALICE)) as alice:
            (made,) = alice.call("CreateTopics", 7, topics=[calls.new_topic("new")])["topics"]
        assert made["error_code"] == codes.TOPIC_AUTHORIZATION_FAILED


def test_kills(secured_cluster, random):
    kill_under_load(secured_cluster(PLAIN, AUTHORIZER).cluster, random, rounds=2)
