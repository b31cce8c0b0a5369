"""The environments of the Apache, Confluent and Bitnami images do what they do there."""

import pytest
from harness.calls import wait_until
from harness.login import Login, jaas
from harness.sasl import PLAIN, SCRAM_256, SCRAM_512
from harness.wire import Connection
from security.certificates import STORE_PASSWORD, Authority
from security.guarded import is_let_in, passes_tls

pytestmark = pytest.mark.klamm_only


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "authority")


def one_node(container, protocol, prefix="KAFKA_"):
    """Variables for a node with one listener for clients, which is named after its protocol."""
    listener = f"{protocol}://{container.address}"
    variables = {
        "NODE_ID": 1,
        "PROCESS_ROLES": "broker,controller",
        "CONTROLLER_QUORUM_VOTERS": f"1@{container.controller_address}",
        "CONTROLLER_LISTENER_NAMES": "CONTROLLER",
        "LISTENERS": f"{listener},CONTROLLER://{container.controller_address}",
        "ADVERTISED_LISTENERS": listener,
        "LISTENER_SECURITY_PROTOCOL_MAP": f"CONTROLLER:PLAINTEXT,{protocol}:{protocol}",
        "INTER_BROKER_LISTENER_NAME": protocol,
    }
    return {prefix + name: value for name, value in variables.items()}


def assert_needs_a_certificate(port, authority):
    alice = authority.client("CN=alice")
    assert is_let_in(port, Login(authority=authority.pem, identity=alice))
    assert not passes_tls(port, Login(authority=authority.pem))


def test_a_single_zookeeper_broker_listens_on_what_it_advertises(container):
    advertised = f"A://{container.address},B://{container.second_address}"
    variables = {
        "KAFKA_BROKER_ID": 1,
        "KAFKA_ZOOKEEPER_CONNECT": container.controller_address,
        "KAFKA_ADVERTISED_LISTENERS": advertised,
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "A:PLAINTEXT,B:PLAINTEXT",
        "KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR": 1,
    }
    assert "controller.quorum.voters=" in container.refusal(variables | {"KAFKA_BROKER_ID": 2})
    container.start(variables)
    for port in container.port, container.second_port:
        with Connection(port) as connection:
            assert connection.call("Metadata", 12, topics=[])["brokers"][0]["port"] == port


def test_a_listener_that_is_bound_by_name_advertises_that_name(container):
    container.start({"KAFKA_LISTENERS": f"PLAINTEXT://localhost:{container.port}"})
    with Connection(container.port) as connection:
        assert connection.call("Metadata", 12, topics=[])["brokers"][0]["host"] == "localhost"


def test_users_in_a_jaas_file_log_in(container, tmp_path):
    file = tmp_path / "jaas.conf"
    file.write_text(f"KafkaServer {{\n  {jaas(PLAIN, user_alice='a secret')}\n}};\n")
    options = f"-Xss1m -Djava.security.auth.login.config={file}"
    sasl = {"KAFKA_SASL_ENABLED_MECHANISMS": PLAIN, "KAFKA_OPTS": options}
    container.start(one_node(container, "SASL_PLAINTEXT") | sasl)
    assert is_let_in(container.port, Login(PLAIN, "alice", "a secret"))
    assert not is_let_in(container.port, Login(PLAIN, "alice", "another"))


def test_stores_and_passwords_are_found_from_the_secrets_directory(container, authority, tmp_path):
    password = tmp_path / "password"
    password.write_text(f"{STORE_PASSWORD}\n")
    files = {
        "KEYSTORE_FILENAME": authority.issue("CN=broker").pkcs12(tmp_path / "own.p12"),
        "TRUSTSTORE_FILENAME": authority.pkcs12(),
        **{f"{each}_CREDENTIALS": password for each in ("KEYSTORE", "KEY", "TRUSTSTORE")},
    }
    # The names count from /etc/kafka/secrets.
    tls = {f"KAFKA_SSL_{name}": f"../../..{path}" for name, path in files.items()}
    container.start(one_node(container, "SSL") | tls | {"KAFKA_SSL_CLIENT_AUTH": "required"})
    assert_needs_a_certificate(container.port, authority)


@pytest.mark.parametrize("store_type", ["JKS", "PEM"])
def test_bitnami_serves_only_clients_with_a_certificate(container, authority, tmp_path, store_type):
    variables = one_node(container, "SSL", "KAFKA_CFG_") | {
        "KAFKA_MOUNTED_CONF_DIR": tmp_path,
        "KAFKA_TLS_TYPE": store_type,
        "KAFKA_CERTIFICATE_PASSWORD": STORE_PASSWORD,
    }
    certs = tmp_path / "certs"
    assert f"mount it in {certs}" in container.refusal(variables)

    certs.mkdir()
    own = authority.issue("CN=broker")
    if store_type == "PEM":
        (certs / "kafka.keystore.key").write_text(own.key_pem(STORE_PASSWORD))
        (certs / "kafka.keystore.pem").write_text(own.chain_pem())
        (certs / "kafka.truststore.pem").symlink_to(authority.pem)
    else:
        # keytool has written PKCS12 since Java 9, whatever the file's name.
        own.pkcs12(certs / "kafka.keystore.jks")
        (certs / "kafka.truststore.jks").symlink_to(authority.pkcs12())
    container.start(variables)
    assert_needs_a_certificate(container.port, authority)


def test_bitnamis_accounts_join_a_cluster_and_admit_its_clients(new_container):
    nodes = dict(enumerate(new_container() for _ in range(3)))
    voters = (f"{id}@{node.controller_address}" for id, node in nodes.items())
    shared = {
        "KAFKA_CFG_CONTROLLER_QUORUM_VOTERS": ",".join(voters),
        "KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP": (
            "CONTROLLER:SASL_PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT"
        ),
        "KAFKA_CFG_SASL_MECHANISM_CONTROLLER_PROTOCOL": PLAIN,
        "KAFKA_CFG_SASL_MECHANISM_INTER_BROKER_PROTOCOL": SCRAM_512,
        "KAFKA_CLIENT_USERS": "alice,bob",
        "KAFKA_CLIENT_PASSWORDS": "one,two",
        "KAFKA_INTER_BROKER_USER": "broker",
        "KAFKA_INTER_BROKER_PASSWORD": "three",
        "KAFKA_CONTROLLER_PASSWORD": "four",
    }
    for id, node in nodes.items():
        own = one_node(node, "SASL_PLAINTEXT", "KAFKA_CFG_")
        node.spawn(own | shared | {"KAFKA_CFG_NODE_ID": id})
    for node in nodes.values():
        node.wait_until_ready()
    port = nodes[0].port
    for mechanism in PLAIN, SCRAM_256, SCRAM_512:
        assert is_let_in(port, Login(mechanism, "bob", "two"))
        assert not is_let_in(port, Login(mechanism, "user", "bitnami"))
    with Connection(port, key=Login(SCRAM_512, "broker", "three")) as connection:
        wait_until(
            lambda: len(connection.call("Metadata", 12, topics=[])["brokers"]) == 3, "three brokers"
        )
