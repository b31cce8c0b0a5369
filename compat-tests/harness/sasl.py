"""The client's side of PLAIN, SCRAM and OAUTHBEARER, and the requests that manage SCRAM users."""

import hashlib
import hmac
import secrets
from base64 import b64decode, b64encode
from collections.abc import Callable

from harness.calls import Caller, wait_until
from harness.schema import Message

PLAIN, OAUTHBEARER = "PLAIN", "OAUTHBEARER"
SCRAM_256, SCRAM_512 = "SCRAM-SHA-256", "SCRAM-SHA-512"
HASHES = {SCRAM_256: "sha256", SCRAM_512: "sha512"}
SCRAM_NUMBERS = {SCRAM_256: 1, SCRAM_512: 2}
ITERATIONS = 4096

# Sends one token and returns the broker's.
Exchange = Callable[[bytes], bytes]


def converse(exchange: Exchange, mechanism: str, user: str, secret: str) -> None:
    if mechanism == PLAIN:
        exchange(plain_token(user, secret))
    elif mechanism == OAUTHBEARER:
        # A challenge holds the reason for a refusal, which follows once it is acknowledged.
        if challenge := exchange(f"n,,\1auth=Bearer {secret}\1\1".encode()):
            exchange(b"\1")
            raise AssertionError(f"accepted after the challenge {challenge!r}")
    else:
        _scram(exchange, HASHES[mechanism], user, secret)


def converse_with_token(exchange: Exchange, mechanism: str, token_id: str, mac: bytes) -> None:
    """SCRAM with a delegation token."""
    _scram(exchange, HASHES[mechanism], token_id, b64encode(mac).decode(), ",tokenauth=true")


def plain_token(user: str, password: str, acting_as: str = "") -> bytes:
    return f"{acting_as}\0{user}\0{password}".encode()


def _scram(exchange: Exchange, hash: str, user: str, password: str, extensions: str = "") -> None:
    """RFC 5802. The broker too has to prove that it knows the user."""
    nonce = secrets.token_hex(12)
    first = f"n={user.replace('=', '=3D').replace(',', '=2C')},r={nonce}{extensions}"
    challenge = exchange(f"n,,{first}".encode()).decode()
    given = dict(each.split("=", 1) for each in challenge.split(","))
    assert given["r"].startswith(nonce) and given["r"] != nonce, challenge
    salted = hashlib.pbkdf2_hmac(hash, password.encode(), b64decode(given["s"]), int(given["i"]))
    final = f"c=biws,r={given['r']}"
    transcript = f"{first},{challenge},{final}".encode()
    client_key = hmac.digest(salted, b"Client Key", hash)
    signature = hmac.digest(hashlib.new(hash, client_key).digest(), transcript, hash)
    proof = bytes(a ^ b for a, b in zip(client_key, signature, strict=True))
    server_final = exchange(f"{final},p=".encode() + b64encode(proof))
    server_key = hmac.digest(salted, b"Server Key", hash)
    assert server_final == b"v=" + b64encode(hmac.digest(server_key, transcript, hash)), (
        server_final
    )


def credential(user: str, mechanism: str, password: str, iterations: int = ITERATIONS) -> Message:
    """One upsertion of an AlterUserScramCredentials request."""
    salt = secrets.token_bytes(24)
    salted = hashlib.pbkdf2_hmac(HASHES[mechanism], password.encode(), salt, iterations)
    proof = {"iterations": iterations, "salt": salt, "salted_password": salted}
    return removal(user, mechanism) | proof


def removal(user: str, mechanism: str) -> Message:
    return {"name": user, "mechanism": SCRAM_NUMBERS[mechanism]}


def scram_users(caller: Caller) -> dict[str, dict[int, int]]:
    """The iterations of each user's credentials, by mechanism."""
    reply = caller.call("DescribeUserScramCredentials", 0, users=None)
    assert reply["error_code"] == 0, reply
    return {
        user["user"]: {each["mechanism"]: each["iterations"] for each in user["credential_infos"]}
        for user in reply["results"]
    }


def add_user(caller: Caller, user: str, mechanism: str, password: str) -> Message:
    """Returns the new credential, once this broker lists it."""
    made = credential(user, mechanism, password)
    (result,) = caller.call("AlterUserScramCredentials", 0, upsertions=[made])["results"]
    assert result["error_code"] == 0, result
    wait_until(lambda: made["mechanism"] in scram_users(caller).get(user, {}), f"user {user}")
    return made
