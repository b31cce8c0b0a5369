"""Three nodes with TLS and a login on every listener, the controller's too."""

import itertools
import re
import ssl
from base64 import b64decode
from dataclasses import replace

import pytest
from cluster.kills import kill_under_load
from cluster.private import harmless_calls
from cluster.replicated import Replicated
from harness import calls, codes
from harness.calls import fetched
from harness.login import RefusedError
from harness.ports import HOST
from harness.sasl import PLAIN, SCRAM_512, add_user, scram_users
from harness.wire import ClosedError, Connection

from security.certificates import Authority
from security.guarded import ALICE, is_let_in
from security.secured import LISTENERS, NODE

each_login = pytest.mark.parametrize("mechanism", [PLAIN, SCRAM_512, None], ids=str)


@pytest.mark.parametrize("mechanism", [PLAIN, None], ids=["passwords", "certificates"])
def test_kills(secured_cluster, random, mechanism):
    kill_under_load(secured_cluster(mechanism).cluster, random, rounds=3)


def test_users_that_kafkas_tool_manages_hold_everywhere_and_after_a_restart(secured_cluster):
    secured = secured_cluster(PLAIN)

    def expect(**accepted):
        for password, wanted in accepted.items():
            login = replace(secured.login(), mechanism=SCRAM_512, user="carol", secret=password)
            for node in secured.cluster.brokers:
                calls.wait_until(
                    lambda n=node, key=login, w=wanted: is_let_in(n.port, key) == w, f"{node}"
                )

    secured.tool("configs --alter --user carol --add-config SCRAM-SHA-512=[password=first]")
    expect(first=True, second=False)
    changed = "SCRAM-SHA-512=[iterations=8192,password=second]"
    secured.tool(f"configs --alter --user carol --add-config {changed}")
    expect(first=False, second=True)
    secured.restart()
    expect(first=False, second=True)
    assert "SCRAM-SHA-512=iterations=8192" in secured.tool("configs --describe --user carol")
    secured.tool("configs --alter --user carol --delete-config SCRAM-SHA-512")
    expect(second=False)


@pytest.mark.klamm_only
def test_a_stored_password_replaces_that_of_the_nodes(secured_cluster):
    secured = secured_cluster(SCRAM_512)
    port, old = secured.ports[1]["INTERNAL"], secured.login(NODE)
    assert is_let_in(port, old)
    with secured.cluster[1].connect() as admin:
        add_user(admin, NODE, SCRAM_512, "new")
    assert is_let_in(port, replace(old, secret="new")) and not is_let_in(port, old)


@each_login
@pytest.mark.klamm_only
def test_only_nodes_may_fetch_as_replicas(secured_cluster, mechanism):
    secured = secured_cluster(mechanism)
    partition = Replicated(secured.cluster, [1, 2, 3])
    partition.write(b"private")
    partition.wait_for_leader(1)

    def is_refused(listener, user):
        port, login = secured.ports[1][listener], secured.login(user)
        if not is_let_in(port, login):
            return True
        with Connection(port, key=login) as connection:
            topics = [calls.fetch_topic(partition.topic, {0: 0})]
            reply = connection.call("Fetch", 12, replica_id=2, topics=topics)
        return fetched(reply)["error_code"] == codes.TOPIC_AUTHORIZATION_FAILED

    callers = itertools.product(["CLIENT", "INTERNAL"], [NODE, ALICE])
    assert [each for each in callers if not is_refused(*each)] == [("INTERNAL", NODE)]


@each_login
@pytest.mark.klamm_only
def test_only_nodes_may_call_the_private_apis(secured_cluster, mechanism):
    secured = secured_cluster(mechanism)
    ports = secured.ports[1]
    logins = {each: secured.login(each) for each in (NODE, ALICE)}
    logins["nobody"] = replace(logins[ALICE], mechanism=None, identity=None)
    with Connection(ports["CONTROLLER"], key=logins[NODE]) as connection:
        frames = harmless_calls(connection, 1)

    def is_answered(frame, listener, user):
        try:
            with Connection(ports[listener], key=logins[user]) as connection:
                connection.send_bytes(frame)
                return bool(connection.receive_frame())
        except (RefusedError, ClosedError, ssl.SSLError, ConnectionError):
            return False

    for frame in frames:
        callers = itertools.product(LISTENERS, logins)
        assert [each for each in callers if is_answered(frame, *each)] == [("CONTROLLER", NODE)]


@pytest.mark.parametrize("fault", ["authority", "host name"])
@pytest.mark.klamm_only
def test_a_node_checks_the_certificates_of_the_others(secured_cluster, tmp_path, fault):
    """Its password would be accepted, and must not go to just anyone."""
    node = secured_cluster(PLAIN).cluster[3]
    node.kill()
    if fault == "authority":
        node.settings["ssl.truststore.location"] = Authority(tmp_path / "other").pem
    else:
        node.wipe()  # It would remember the addresses.
        voters = node.settings["controller.quorum.voters"]
        node.settings["controller.quorum.voters"] = voters.replace(HOST, "localhost")
    node.spawn()
    calls.wait_until(lambda: "invalid peer certificate" in node.output(), "a complaint", pause=0.05)
    assert not node.is_ready()


@pytest.mark.klamm_only
def test_an_unknown_user_is_challenged_like_a_stored_one(secured_cluster):
    secured = secured_cluster(PLAIN)
    secured.tool(
        "configs --alter --user carol --add-config SCRAM-SHA-512=[iterations=8192,password=a]"
    )
    tls_alone = replace(secured.login(), mechanism=None)

    def challenges(user):
        """The salt and the iterations that the brokers give."""
        given = set()
        for node in secured.cluster.brokers:
            with node.connect() as admin:
                calls.wait_until(lambda: "carol" in scram_users(admin), "the user")
            with Connection(node.port, key=tls_alone) as connection:
                connection.call("SaslHandshake", 1, mechanism=SCRAM_512)
                hello = f"n,,n={user},r=nonce".encode()
                reply = connection.call("SaslAuthenticate", 2, auth_bytes=hello)
            parts = dict(part.split(b"=", 1) for part in bytes(reply["auth_bytes"]).split(b","))
            given.add((b64decode(parts[b"s"]), int(parts[b"i"])))
        return given

    users = ["carol", "nobody", "no-one"]
    before = [challenges(user) for user in users]
    assert len(set.union(*before)) == len(users)
    for ((salt, iterations),) in before:
        assert re.fullmatch(b"[0-9a-z]{20,26}", salt) and iterations == 8192
    secured.restart()
    assert [challenges(user) for user in users] == before
