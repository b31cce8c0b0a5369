"""SaslHandshake and SaslAuthenticate, in and out of order."""

from harness.sasl import PLAIN, SCRAM_256, plain_token
from security.guarded import ALICE, BOB, PASSWORDS, STRANGER

from differential.versions import every_version

TOKEN = plain_token(ALICE, PASSWORDS[ALICE])


def greeted(pair, mechanism=PLAIN):
    connection = pair.connect(STRANGER)
    connection.call("SaslHandshake", 1, mechanism=mechanism)
    return connection


def try_metadata(connection):
    """Its outcome shows whether the connection has been let in, or closed."""
    connection.call("Metadata", 12, topics=[])


@every_version("SaslHandshake")
def test_handshake(pair, version):
    for mechanism in PLAIN, SCRAM_256:
        connection = pair.connect(STRANGER)
        connection.call("ApiVersions", 3, client_software_name="a", client_software_version="1")
        connection.call("SaslHandshake", version, mechanism=mechanism)
    for mechanism in "SCRAM-SHA-512", "GSSAPI", "plain", "":
        connection = pair.connect(STRANGER)
        connection.call("SaslHandshake", version, mechanism=mechanism)
        try_metadata(connection)


@every_version("SaslAuthenticate")
def test_authenticate(pair, version):
    for token in [
        TOKEN,
        plain_token(ALICE, PASSWORDS[ALICE], acting_as=ALICE),
        plain_token(ALICE, PASSWORDS[ALICE], acting_as=BOB),
        plain_token(ALICE, PASSWORDS[BOB]),
        plain_token(ALICE, ""),
        plain_token("", PASSWORDS[ALICE]),
        plain_token("unknown", PASSWORDS[ALICE]),
        TOKEN + b"\0",
        ALICE.encode(),
        b"\0\xff\0\xff",
    ]:
        connection = greeted(pair)
        connection.call("SaslAuthenticate", version, auth_bytes=token)
        try_metadata(connection)


def test_malformed_scram(pair):
    for token in b"n,,", b"n,,r=nonce", b"n,,n=a=b,r=nonce", b"\xff", TOKEN:
        connection = greeted(pair, SCRAM_256)
        connection.call("SaslAuthenticate", 2, auth_bytes=token)
        try_metadata(connection)


def test_out_of_order(pair):
    pair.connect(STRANGER).call("SaslAuthenticate", 2, auth_bytes=TOKEN)
    greeted(pair).call("SaslHandshake", 1, mechanism=PLAIN)
    connection = pair.connect(ALICE)
    connection.call("SaslAuthenticate", 2, auth_bytes=TOKEN)
    try_metadata(connection)
