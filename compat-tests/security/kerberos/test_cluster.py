"""Three nodes that log in to each other with Kerberos, on the controller's listener too."""

import time

import pytest
from cli.command import Klamm
from cluster.conftest import assert_no_panics, make_cluster
from harness.broker import write_properties
from harness.calls import wait_until
from harness.ports import HOST
from harness.wire import KEYS

from security.kerberos.initiator import GSSAPI, TicketLogin
from security.kerberos.kdc import SERVER_HOST, Kdc

SHORT_LIFETIME_SECONDS = 3
OLD_KEY = "no key in the keytab opens the ticket"


class KerberosCluster:
    def __init__(self, cluster, kdc: Kdc, service_name):
        self.cluster, self.kdc = cluster, kdc
        self.principal = f"{service_name}/{SERVER_HOST}"
        shared = {
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.kerberos.service.name": service_name,
        }
        client = shared | {"sasl.jaas.config": kdc.jaas("alice")}
        config = write_properties(cluster.home / "client", client)
        self.klamm = Klamm(f"{SERVER_HOST}:{cluster[1].port}", "--command-config", config)
        for node in cluster.brokers:
            for name in "advertised.listeners", "controller.quorum.voters":
                node.settings[name] = node.settings[name].replace(HOST, SERVER_HOST)
            node.settings |= {
                "sasl.kerberos.service.name": service_name,
                "inter.broker.listener.name": "PLAINTEXT",
                "sasl.enabled.mechanisms": GSSAPI,
                "listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,"
                "CONTROLLER:SASL_PLAINTEXT",
                "listener.name.plaintext.gssapi.sasl.jaas.config": kdc.jaas(self.principal),
                "listener.name.controller.gssapi.sasl.jaas.config": kdc.jaas(self.principal),
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": f"User:{service_name};User:alice",
            }

    def check_replication(self, topic):
        """Each node leads a partition, and a write needs all three."""
        settings = "--partitions", 3, "--replication-factor", 3, "--config", "min.insync.replicas=3"
        self.klamm.run("topic", "create", topic, *settings)
        for partition in range(3):
            self.klamm.run("produce", topic, "--partition", partition, input=b"record\n")
        assert len(self.klamm.records(topic)) == 3

    def replace_keys(self):
        """The old keys leave the keytab, so the tickets that the nodes hold no longer work."""
        self.kdc.change_keys(self.principal)
        self.kdc.admin(f"ktremove -k {self.kdc.keytab(self.principal)} {self.principal} old")

    def restart_one(self):
        self.cluster[3].stop()
        self.cluster[3].start()

    def has_logged(self, text):
        return any(text in node.output() for node in self.cluster.brokers)


@pytest.fixture
def start(kind, kdc, tmp_path, monkeypatch):
    cluster = make_cluster(kind, tmp_path, {})

    def start(service_name, options=""):
        made = KerberosCluster(cluster, kdc, service_name)
        kdc.add(made.principal, options=options)
        login = TicketLogin(kdc.kinit("alice"), made.principal)
        for node in cluster.brokers:
            monkeypatch.setitem(KEYS, node.port, login)
        cluster.start()
        return made

    yield start
    cluster.close()
    assert_no_panics(cluster)


def test_records_are_replicated(start):
    start("broker").check_replication("orders")


@pytest.mark.klamm_only
def test_a_refused_ticket_is_replaced(start):
    nodes = start("changed")
    nodes.check_replication("before")
    nodes.replace_keys()
    nodes.restart_one()
    nodes.check_replication("after")
    wait_until(lambda: nodes.has_logged(OLD_KEY), "a refusal of an old ticket", pause=0.05)


@pytest.mark.klamm_only
def test_an_expired_ticket_is_replaced_before_it_is_refused(start):
    nodes = start("brief", f"-maxlife {SHORT_LIFETIME_SECONDS}s")
    nodes.check_replication("before")
    nodes.replace_keys()
    time.sleep(SHORT_LIFETIME_SECONDS)
    seen = [node.output().count(OLD_KEY) for node in nodes.cluster.brokers[:2]] + [0]
    nodes.restart_one()
    nodes.check_replication("after")
    assert [node.output().count(OLD_KEY) for node in nodes.cluster.brokers] == seen
