"""Ports that stay free while the process that they are meant for is not running.

The kernel gives those from 32768 up to any new socket. So these lie below, in a block that this
process claims by listening on its first port.
"""

import socket
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle, islice

HOST = "127.0.0.1"
BLOCKS = range(20_000, 32_000, 2000)


def _listen(port: int) -> socket.socket | None:
    with suppress(OSError):
        return socket.create_server((HOST, port))
    return None


def _own_ports() -> Iterator[int]:
    for first in BLOCKS:
        if claim := _listen(first):
            with claim:
                for port in cycle(range(first + 1, first + BLOCKS.step)):
                    if probe := _listen(port):
                        probe.close()
                        yield port
    raise OSError(f"other processes hold all of the ports {list(BLOCKS)}")


_ports, _lock = _own_ports(), threading.Lock()


def free_ports(count: int) -> list[int]:
    with _lock:
        return list(islice(_ports, count))
