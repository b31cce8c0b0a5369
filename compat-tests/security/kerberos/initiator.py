"""GSSAPI logins for raw connections, made by MIT's library."""

import ctypes
import os
from collections.abc import Callable
from ctypes import byref, c_char_p, c_size_t, c_uint32, c_void_p
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from harness.login import Exchange
from harness.wire import Connection

from security.kerberos.kdc import HOME, SERVICE

GSSAPI = "GSSAPI"
NO_SECURITY_LAYER = b"\1\0\0\0"
MUTUAL_FLAG, INTEGRITY_FLAG = 2, 32
CONTINUE_NEEDED = 1


class Buffer(ctypes.Structure):
    _fields_ = (("length", c_size_t), ("value", c_void_p))

    @classmethod
    def of(cls, data: bytes) -> "Buffer":
        return cls(len(data), ctypes.cast(c_char_p(data), c_void_p))

    def content(self) -> bytes:
        return ctypes.string_at(self.value, self.length)


def _call(function: str, *arguments: object) -> None:
    minor = c_uint32()
    major = getattr(ctypes.CDLL("libgssapi_krb5.so.2"), function)(byref(minor), *arguments)
    assert major in (0, CONTINUE_NEEDED), f"{function}: {major:#x}, {minor.value:#x}"


@dataclass(frozen=True)
class TicketLogin:
    cache: Path
    service: str = SERVICE
    # librdkafka asks the server to prove its identity, and Java does not.
    is_mutual: bool = True
    choice: bytes = NO_SECURITY_LAYER

    def enter(self, connection: Connection) -> None:
        self.authenticate(connection)

    def authenticate(self, connection: Connection) -> int:
        """Returns the session's lifetime in milliseconds."""
        exchange = Exchange(connection, GSSAPI)
        assert exchange(self.converse(exchange)) == b""
        return exchange.session_lifetime_ms

    def converse(self, exchange: Callable[[bytes], bytes]) -> bytes:
        """Returns the last message, which the caller must send."""
        context, name, output = c_void_p(), c_void_p(), Buffer()
        service = f"{self.service}@{HOME}".encode()
        _call("gss_import_name", byref(Buffer.of(service)), None, byref(name))
        flags = INTEGRITY_FLAG | (MUTUAL_FLAG if self.is_mutual else 0)

        def step(token: bytes) -> bytes:
            target = None, byref(context), name, None, flags, 0, None
            tokens = byref(Buffer.of(token)), None, byref(output), None, None
            with patch.dict(os.environ, KRB5CCNAME=str(self.cache)):
                _call("gss_init_sec_context", *target, *tokens)
            return output.content()

        answer = exchange(step(b""))
        if self.is_mutual:
            answer = exchange(step(answer))
        _call("gss_unwrap", context, byref(Buffer.of(answer)), byref(output), None, None)
        assert output.content()[0] == NO_SECURITY_LAYER[0]
        _call("gss_wrap", context, 0, 0, byref(Buffer.of(self.choice)), None, byref(output))
        return output.content()
