"""Short ways to write the requests about delegation tokens, and to log in with one."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness import sasl
from harness.calls import Caller, wait_until
from harness.login import RefusedError
from harness.schema import Message
from harness.wire import Connection

TOKEN_KEY = {"delegation.token.secret.key": "key-of-the-tokens"}
AT_ONCE = -1


def principal(name: str, type: str = "User") -> Message:
    return {"principal_type": type, "principal_name": name}


def token_request(
    owner: str | None = None, renewers: Iterable[str] = (), lifetime_ms: int = -1
) -> Message:
    return {
        "owner_principal_type": owner and "User",
        "owner_principal_name": owner,
        "renewers": [principal(each) for each in renewers],
        "max_lifetime_ms": lifetime_ms,
    }


def listed_tokens(caller: Caller, user: str | None = None) -> dict[str, Message]:
    """The tokens that the caller may see, by id: all of them, or those that name `user`."""
    reply = caller.call("DescribeDelegationToken", 3, owners=user and [principal(user)])
    assert reply["error_code"] == 0, reply
    return {each["token_id"]: each for each in reply["tokens"]}


def create_token(caller: Caller, request: Message | None = None) -> Message:
    """Returns the reply, once this broker lists the token."""
    made = caller.call("CreateDelegationToken", 3, **request or token_request())
    assert made["error_code"] == 0, made
    wait_until(
        lambda: made["token_id"] in listed_tokens(caller, made["principal_name"]), "the token"
    )
    return made


def expire_token(caller: Caller, token: Message, period_ms: int = AT_ONCE) -> Message:
    request = {"hmac": token["hmac"], "expiry_time_period_ms": period_ms}
    return caller.call("ExpireDelegationToken", 2, **request)


@dataclass
class TokenLogin:
    """A `wire.Key` for a listener with SCRAM."""

    token: Message
    mechanism: str = sasl.SCRAM_256
    session_lifetime_ms: int = 0

    def enter(self, connection: Connection) -> None:
        def exchange(message: bytes) -> bytes:
            reply = connection.call("SaslAuthenticate", 2, auth_bytes=message)
            if reply["error_code"]:
                raise RefusedError(reply["error_code"], reply["error_message"])
            self.session_lifetime_ms = reply["session_lifetime_ms"]
            return bytes(reply["auth_bytes"])

        assert connection.call("SaslHandshake", 1, mechanism=self.mechanism)["error_code"] == 0
        sasl.converse_with_token(
            exchange, self.mechanism, self.token["token_id"], self.token["hmac"]
        )
