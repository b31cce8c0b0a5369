"""The raw client's side of a login, which the tests with kills rely on."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.login import Login
from harness.ports import HOST
from harness.wire import ClosedError, Connection

from security.certificates import Authority

pytestmark = pytest.mark.klamm_only


# Closing with unread bytes sends a reset.
@pytest.mark.parametrize("read_bytes", [1, 65536], ids=["reset", "end"])
def test_a_peer_that_dies_in_the_tls_handshake_has_closed(tmp_path, read_bytes):
    def die():
        with server.accept()[0] as accepted:
            accepted.recv(read_bytes)

    login = Login(authority=Authority(tmp_path).pem)
    with socket.create_server((HOST, 0)) as server, ThreadPoolExecutor() as threads:
        threads.submit(die)
        with pytest.raises(ClosedError):
            Connection(server.getsockname()[1], key=login)
