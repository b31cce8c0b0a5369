"""A raw connection that sends any request at any version and decodes the reply."""

import socket
import ssl
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from harness.ports import HOST
from harness.schema import MalformedError, Message, Reader, api_key, schema

CLIENT_ID = "wire"


class ClosedError(Exception):
    """The broker closed the connection."""


@contextmanager
def _noticing_a_close() -> Iterator[None]:
    """However it shows. A TLS alert is an answer, and stays an `SSLError`."""
    try:
        yield
    except (ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError) as error:
        raise ClosedError from error


class Key(Protocol):
    def enter(self, connection: "Connection") -> None:
        """Does the TLS handshake and the SASL exchange of a new connection."""


# Every connection to one of these ports logs in, so code that knows only a port works there too.
KEYS: dict[int, Key] = {}


def framed(payload: bytes) -> bytes:
    return struct.pack(">i", len(payload)) + payload


def header(
    api: str, version: int, correlation_id: int = 0, client_id: str | None = CLIENT_ID
) -> bytes:
    fields = {
        "request_api_key": api_key(api),
        "request_api_version": version,
        "correlation_id": correlation_id,
        "client_id": client_id,
    }
    # The client id keeps its old encoding even in flexible versions, which only add tagged fields.
    no_tags = b"\0" if schema(f"{api}Request", version).flexible else b""
    return schema("RequestHeader", 1).encode(fields) + no_tags


def body(api: str, version: int, /, **fields: Any) -> bytes:
    return schema(f"{api}Request", version).encode(fields)


class Connection:
    """`call` asks and waits. `send` and `receive` are its two halves, for pipelining."""

    def __init__(
        self,
        port: int,
        client_id: str | None = CLIENT_ID,
        timeout: float = 30,
        *,
        key: Key | None = None,
        source: str | None = None,
    ):
        """`source` is the loopback address to call from."""
        self.socket = socket.create_connection(
            (HOST, port), timeout=timeout, source_address=(source, 0) if source else None
        )
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.client_id = client_id
        self._correlation_id = 0
        self._awaited: deque[tuple[int, str, int]] = deque()
        if key := key or KEYS.get(port):
            try:
                with _noticing_a_close():
                    key.enter(self)
            except BaseException:
                self.close()
                raise

    def call(self, api: str, version: int, /, **fields: Any) -> Message:
        self.send(api, version, **fields)
        return self.receive()

    def send(self, api: str, version: int, /, **fields: Any) -> None:
        self.send_bytes(self.frame(api, version, **fields))

    def frame(self, api: str, version: int, /, **fields: Any) -> bytes:
        """The bytes of the next request, which the caller must pass to `send_bytes`."""
        self._correlation_id += 1
        if not (api == "Produce" and fields.get("acks", 0) == 0):
            self._awaited.append((self._correlation_id, api, version))
        start = header(api, version, self._correlation_id, self.client_id)
        return framed(start + body(api, version, **fields))

    def send_bytes(self, data: bytes) -> None:
        with _noticing_a_close():
            self.socket.sendall(data)

    def receive(self) -> Message:
        """The reply to the oldest unanswered request."""
        correlation_id, api, version = self._awaited.popleft()
        reader = Reader(self.receive_frame())
        if api == "ApiVersions" and reader.getvalue()[4:6] == struct.pack(">h", 35):
            version = 0  # UNSUPPORTED_VERSION comes in the one format that every client knows.
        reply = schema(f"{api}Response", version)
        header_version = int(reply.flexible and api != "ApiVersions")
        found = schema("ResponseHeader", header_version).decode(reader)["correlation_id"]
        if found != correlation_id:
            raise MalformedError(f"reply to request {found} where {correlation_id} was due")
        message = reply.decode(reader)
        reader.expect_end()
        return message

    def receive_frame(self) -> bytes:
        (size,) = struct.unpack(">i", self._read(4))
        return self._read(size)

    def is_silent_for(self, seconds: float) -> bool:
        """Whether the connection stays open that long with nothing to read."""
        timeout = self.socket.gettimeout()
        self.socket.settimeout(seconds)
        try:
            self.socket.recv(1, socket.MSG_PEEK)
        except TimeoutError:
            return True
        except ConnectionError:
            return False
        finally:
            self.socket.settimeout(timeout)
        return False

    def close(self) -> None:
        self.socket.close()

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self, count: int) -> bytes:
        data = bytearray()
        while len(data) < count:
            with _noticing_a_close():
                chunk = self.socket.recv(min(count - len(data), 1 << 20))
            if not chunk:
                raise ClosedError
            data += chunk
        return bytes(data)
