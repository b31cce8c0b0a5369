"""SeaweedFS as an S3 server on loopback, and a proxy in front of it that can misbehave."""

import shutil
import socket
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from typing import Literal

from harness.calls import wait_until
from harness.ports import HOST, free_ports

KEY, SECRET = "test-key", "test-secret-that-no-log-may-show"
SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your rate.</Message></Error>"

Fault = Literal["down", "throttling", "losing replies"]


def prepared(what: str) -> str:
    line: list[str | Path] = [Path(__file__).with_name("prepare"), what]
    return subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def credentials(port: int, secret: str = SECRET) -> dict[str, str]:
    """With these, a broker asks no cloud's metadata service and no other host."""
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_REGION": "us-east-1",
        "no_proxy": HOST,
    }


def signed_curl() -> list[str]:
    line = ["curl", "-sf", "--noproxy", HOST, "--user", f"{KEY}:{SECRET}"]
    line += ["--aws-sigv4", "aws:amz:us-east-1:s3"]
    return [*line, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]


class Seaweed:
    def __init__(self, home: Path, wrapper: Sequence[str] = ()):
        self._home, self._wrapper = home, wrapper
        self.port, *others = free_ports(9)
        names = ["s3.port.grpc", "s3.port.iceberg"]
        names += [
            f"{it}.port{grpc}" for it in ("master", "volume", "filer") for grpc in ("", ".grpc")
        ]
        self._ports = {"s3.port": self.port} | dict(zip(names, others, strict=True))
        self._numbers = count()

    def __enter__(self) -> "Seaweed":
        self._home.mkdir(parents=True, exist_ok=True)
        line = [*self._wrapper, prepared("seaweedfs"), "server", "-s3", f"-dir={self._home}"]
        line += [f"-ip={HOST}", f"-ip.bind={HOST}", "-master.telemetry=false"]
        # It would otherwise take 20 seconds to elect itself.
        line += ["-master.peers=none"]
        line += ["-master.volumeSizeLimitMB=1024", "-volume.max=100"]
        line += [f"-{name}={port}" for name, port in self._ports.items()]
        with self._home.with_suffix(".log").open("wb") as log:
            self.process = subprocess.Popen(
                line, cwd=self._home, env=credentials(self.port), stdout=log, stderr=log
            )
        try:
            wait_until(self._takes_objects, "SeaweedFS", 120, 0.2)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self._home)

    def new_url(self) -> str:
        """A prefix that nobody has used. Each bucket would take several volumes."""
        return f"s3://bucket/test-{next(self._numbers)}"

    def _takes_objects(self) -> bool:
        self._put("bucket")
        return self._put("bucket/ready", "--data", "yes")

    def _put(self, path: str, *options: str) -> bool:
        url = f"http://{HOST}:{self.port}/{path}"
        line = [*signed_curl(), "-X", "PUT", *options, url]
        return subprocess.run(line, capture_output=True).returncode == 0


class Proxy(ThreadingHTTPServer):
    """Counts the requests for records, and delays or spoils all while it is told to."""

    request_queue_size = 128

    def __init__(self, target_port: int):
        super().__init__((HOST, free_ports(1)[0]), _Forwarder)
        self.port, self.target_port = self.server_address[1], target_port
        self.fault: Fault | None = None
        self.delay = 0.0
        self.requests: Counter[str] = Counter()
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def note(self, method: str, change: int) -> None:
        with self.lock:
            self.requests[method] += max(change, 0)
            self.in_flight += change
            self.most_in_flight = max(self.most_in_flight, self.in_flight)


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def handle(self) -> None:
        # A broker that is killed leaves in the middle of a request.
        with suppress(OSError):
            super().handle()

    def log_message(self, *_: object, **__: object) -> None:
        pass

    def _answer(self) -> None:
        is_for_records = int("/objects/" in self.path.partition("?")[0])
        self.server.note(self.command, is_for_records)
        try:
            self._forward(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        finally:
            self.server.note(self.command, -is_for_records)

    do_GET = do_PUT = do_POST = do_DELETE = _answer  # noqa: N815

    def _forward(self, body: bytes) -> None:
        fault = self.server.fault
        time.sleep(self.server.delay)
        if fault == "throttling":
            return self._reply(503, [], SLOW_DOWN)
        if fault != "down":
            target = HTTPConnection(HOST, self.server.target_port)
            target.request(self.command, self.path, body, dict(self.headers))
            reply = target.getresponse()
            content = reply.read()
            target.close()
            if fault is None:
                return self._reply(reply.status, reply.getheaders(), content)
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)
        return None

    def _reply(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
