"""A controller's listener gives a caller who is not a node only what its ACLs allow."""

import pytest
from cluster.tools import run_line
from harness import calls, codes, sasl
from harness.acl_calls import AUTHORIZER, CLUSTER_NAME, Acl, Operation, Resource, replace_acls
from harness.broker import write_properties
from harness.login import jaas
from harness.schema import api_key
from harness.wire import ClosedError, Connection

from security.apis import NO_SUCH_TOKEN, ROWS
from security.guarded import ADMIN, ALICE, PASSWORDS, USERS, Guarded, as_user
from security.scene import Scene, error_codes

pytestmark = pytest.mark.klamm_only

OWN_LOGIN = jaas(sasl.PLAIN, username=ADMIN, password=PASSWORDS[ADMIN], **USERS)
CONTROLLER_LOGIN = {
    "listener.security.protocol.map": "SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
    "sasl.mechanism.controller.protocol": sasl.PLAIN,
    "listener.name.controller.sasl.enabled.mechanisms": sasl.PLAIN,
    "listener.name.controller.plain.sasl.jaas.config": OWN_LOGIN,
    "super.users": f"User:{ADMIN}",
}


def connect(node, user):
    return Connection(node.controller_port, key=as_user(user))


@pytest.mark.parametrize("settings", [AUTHORIZER, {}], ids=["authorizer", "no authorizer"])
def test_a_user_without_an_acl_is_refused_every_api(running, tmp_path, settings):
    """A controller without an authorizer cannot tell whether the brokers have one."""
    with running(Guarded("klamm", tmp_path, CONTROLLER_LOGIN | settings)) as node:
        with node.connect() as admin:
            calls.wait_for_coordinators(admin)
            scene = Scene("controller-").create(admin)
        with connect(node, ALICE) as alice, connect(node, ADMIN) as admin:
            served = {each["api_key"] for each in alice.call("ApiVersions", 0)["api_keys"]}
            rows = [
                row for row in ROWS if api_key(row.api) in served and row.refusal != NO_SUCH_TOKEN
            ]
            assert len(rows) > 20
            for row in rows:
                refusal = row.refusal or codes.CLUSTER_AUTHORIZATION_FAILED
                request = row.request(scene)
                for version in row.versions:
                    assert error_codes(alice.call(row.api, version, **request)) == {refusal}, row
                assert refusal not in error_codes(admin.call(row.api, version, **request)), row


def test_a_tool_needs_a_login_and_then_alter_on_the_cluster(running, tmp_path):
    with running(Guarded("klamm", tmp_path, CONTROLLER_LOGIN | AUTHORIZER)) as node:
        with Connection(node.controller_port) as stranger, pytest.raises(ClosedError):
            stranger.call("DescribeCluster", 2, endpoint_type=2)

        login = write_properties(tmp_path / "alice.properties", as_user(ALICE).java())
        bootstrap = f"--bootstrap-controller {node.controller_address} --command-config {login}"
        alter = Acl(f"User:{ALICE}", Operation.ALTER, Resource.CLUSTER, CLUSTER_NAME)
        with node.connect() as admin, connect(node, ALICE) as alice:
            replace_acls(admin, alter._replace(operation=Operation.DESCRIBE))
            refused = alice.call("DescribeCluster", 2, endpoint_type=2)
            assert refused["error_code"] == codes.CLUSTER_AUTHORIZATION_FAILED

            replace_acls(admin, alter)
            run_line(f"acls {bootstrap} --add --allow-principal User:{ALICE} --topic new")
            assert "name=new" in run_line(f"acls {bootstrap} --list")
            topics = [calls.new_topic("new"), calls.new_topic("other")]
            made = alice.call("CreateTopics", 7, topics=topics)["topics"]
            assert [each["error_code"] for each in made] == [0, codes.TOPIC_AUTHORIZATION_FAILED]
