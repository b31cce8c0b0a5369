"""`klamm serve` as its operator meets it: the first line, signals, HTTP, and refusals to start."""

import json
import os
import pty
import re
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness.broker import klamm_binary
from harness.calls import wait_until
from harness.ports import HOST
from harness.probes import get, kcat

pytestmark = pytest.mark.klamm_only

FREE_PORTS = {"listeners": f"PLAINTEXT://{HOST}:0", "http.listener": f"{HOST}:0"}


def command(settings, *flags):
    overrides = [f"--override={name}={value}" for name, value in (FREE_PORTS | settings).items()]
    return [klamm_binary(), "serve", *overrides, *flags]


@contextmanager
def serving(settings, *flags, **options):
    """Yields the process and its first line."""
    process = subprocess.Popen(
        command(settings, *flags), stderr=subprocess.PIPE, text=True, **options
    )
    with process:
        try:
            yield process, process.stderr.readline()
        finally:
            process.kill()


def field(line, name):
    return re.search(rf"\b{name}=(\S+)", line)[1]


def run_once(settings):
    with serving(settings) as (process, line):
        assert "ready" in line
        process.terminate()
        assert process.wait() == 0


def refusal(settings):
    done = subprocess.run(command(settings), capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    return line


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_the_first_line_says_where_to_connect_and_a_signal_stops_cleanly(tmp_path, how):
    with serving({"num.partitons": 3}, cwd=tmp_path) as (process, line):
        kcat(field(line, "kafka"), "-P", "-t", "t", input="kept\n")
        process.send_signal(how)
        rest = process.stderr.read()
        assert process.wait() == 0
    assert "did you mean num.partitions?" in rest
    assert rest.endswith("stopped cleanly\n")

    with serving({"log.dirs": tmp_path / "klamm-data"}) as (process, line):
        assert field(process.stderr.readline(), "recovered") == "false"
        assert kcat(field(line, "kafka"), "-C", "-t", "t", "-e") == "kept\n"


def test_sighup_leaves_the_node_serving(tmp_path):
    with serving({"log.dirs": tmp_path}) as (process, line):
        process.send_signal(signal.SIGHUP)
        assert any("ignoring SIGHUP" in each for each in process.stderr)
        assert get(field(line, "http"), "/readyz") == "ready\n"


def test_closing_its_terminal_stops_the_node_cleanly(tmp_path):
    window, terminal = pty.openpty()
    line = ["setsid", "--ctty", *command({"log.dirs": tmp_path})]
    with subprocess.Popen(line, stdin=terminal, stderr=terminal) as process:
        os.close(terminal)
        try:
            with open(window, "rb") as shown:
                assert any(b"is ready" in each for each in shown)
                process.send_signal(signal.SIGHUP)
                assert any(b"ignoring SIGHUP" in each for each in shown)
            assert process.wait(60) == 0
        finally:
            process.kill()


def connect(address):
    host, port = address.split(":")
    return socket.create_connection((host, port), timeout=30)


def test_an_idle_http_connection_is_closed(tmp_path):
    with serving({"log.dirs": tmp_path, "connections.max.idle.ms": 1000}) as (_, line):
        http = field(line, "http")
        with connect(http) as silent, connect(http) as served:
            served.sendall(b"GET /healthz HTTP/1.1\r\nHost: klamm\r\n\r\n")
            assert served.makefile("rb").read().endswith(b"ok\n")
            assert silent.recv(1) == b""


def has_keepalive(client):
    """Whether the kernel's timer for the server's end of the connection is that of keepalive."""
    ends = [f"0100007F:{port:04X}" for _, port in (client.getpeername(), client.getsockname())]
    rows = (each.split() for each in Path("/proc/net/tcp").read_text().splitlines())
    return any(row[1:3] == ends and row[5].startswith("02:") for row in rows)


@pytest.mark.parametrize("listener", ["kafka", "http"])
def test_connections_have_keepalive(tmp_path, listener):
    with serving({"log.dirs": tmp_path}) as (_, line), connect(field(line, listener)) as client:
        wait_until(lambda: has_keepalive(client), "keepalive")


def test_health_and_metrics(tmp_path):
    with serving({"log.dirs": tmp_path}) as (_, line):
        http = field(line, "http")
        assert (get(http, "/healthz"), get(http, "/readyz")) == ("ok\n", "ready\n")
        kcat(field(line, "kafka"), "-P", "-t", "t", input="x" * 5000)
        lines = [each for each in get(http, "/metrics").splitlines() if each and each[0] != "#"]
    samples = dict(each.rsplit(" ", 1) for each in lines)
    assert all(name.startswith(("klamm_", "process_")) for name in samples)
    assert samples['klamm_request_duration_seconds_count{api="Produce"}'] == "1"
    assert 5000 < int(samples[f'klamm_log_appended_bytes_total{{dir="{tmp_path}"}}']) < 5100


def test_json_logs_and_settings_from_the_environment(tmp_path):
    env = os.environ | {"KAFKA_NODE_ID": "7", "KLAMM_LOG_DIRS": str(tmp_path)}
    with serving({}, "--log-format=json", env=env) as (_, line):
        first = json.loads(line)
        assert f"broker 7 at {first['kafka']}" in kcat(first["kafka"], "-L")
    assert "node.id=7" in (tmp_path / "klamm.properties").read_text()


def test_each_listener_advertises_its_own_address(tmp_path):
    settings = {
        "log.dirs": tmp_path,
        "listeners": f"INSIDE://{HOST}:0,OUTSIDE://127.0.0.2:0",
        "listener.security.protocol.map": "INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT",
    }
    with serving(settings) as (_, line):
        inside, outside = field(line, "kafka").split(",")
        for address in inside, outside:
            assert f"broker 1 at {address}" in kcat(address, "-L")


@pytest.mark.parametrize("setting", FREE_PORTS)
def test_a_taken_port(tmp_path, setting):
    with socket.create_server((HOST, 0)) as taken:
        port = taken.getsockname()[1]
        line = refusal(
            {"log.dirs": tmp_path / "data", setting: f"{FREE_PORTS[setting][:-1]}{port}"}
        )
    assert f"cannot listen on {HOST}:{port}" in line and setting in line
    assert not (tmp_path / "data").exists()


def test_a_locked_directory(tmp_path):
    with serving({"log.dirs": tmp_path}):
        assert f"{tmp_path} is locked" in refusal({"log.dirs": tmp_path})


def test_an_unwritable_directory(tmp_path):
    # Permissions would not stop root, but a file in the way does.
    (tmp_path / "file").touch()
    assert "cannot write to data directory" in refusal({"log.dirs": tmp_path / "file/data"})


def test_a_bad_setting(tmp_path):
    assert 'bad setting node.id="one"' in refusal({"log.dirs": tmp_path, "node.id": "one"})


def test_a_directory_of_another_node_format_or_product(tmp_path):
    run_once({"log.dirs": tmp_path})
    assert "belongs to node 1" in refusal({"log.dirs": tmp_path, "node.id": 2})

    identity = tmp_path / "klamm.properties"
    identity.write_text(re.sub(r"format.version=\d+", "format.version=99", identity.read_text()))
    assert "format version is 99" in refusal({"log.dirs": tmp_path})

    identity.rename(tmp_path / "meta.properties")
    assert "formatted for Apache Kafka" in refusal({"log.dirs": tmp_path})


@pytest.mark.parametrize("part", ["raft", "db"])
def test_a_directory_that_has_lost_a_store(tmp_path, part):
    run_once({"log.dirs": tmp_path})
    shutil.rmtree(tmp_path / part)
    assert "cannot open" in refusal({"log.dirs": tmp_path})


def test_metadata_from_an_older_backup_deletes_nothing(tmp_path):
    data, backup, current = (tmp_path / name for name in ("data", "backup", "current"))
    run_once({"log.dirs": data})
    shutil.copytree(data / "raft", backup)
    with serving({"log.dirs": data}) as (_, line):
        kcat(field(line, "kafka"), "-P", "-t", "t", input="kept")

    (data / "raft").rename(current)
    backup.rename(data / "raft")
    for _ in range(5):
        assert "the metadata is older" in refusal({"log.dirs": data})

    shutil.rmtree(data / "raft")
    current.rename(data / "raft")
    with serving({"log.dirs": data}) as (_, line):
        assert kcat(field(line, "kafka"), "-C", "-t", "t", "-e") == "kept\n"


def test_several_directories_must_belong_together(tmp_path):
    a, b, foreign = (tmp_path / name for name in ("a", "b", "foreign"))
    with serving({"log.dirs": f"{a},{b}", "num.partitions": 2}) as (_, line):
        for partition in "01":
            kcat(field(line, "kafka"), "-P", "-t", "t", "-p", partition, input=partition)
    run_once({"log.dirs": foreign})

    assert "missing from log.dirs" in refusal({"log.dirs": a})
    assert "missing from log.dirs" in refusal({"log.dirs": b})
    assert f"{foreign} belongs to cluster" in refusal({"log.dirs": f"{a},{b},{foreign}"})
    with serving({"log.dirs": f"{b},{a}"}) as (_, line):
        assert sorted(kcat(field(line, "kafka"), "-C", "-t", "t", "-e").split()) == ["0", "1"]
    with serving({"log.dirs": a, "log.recovery.accept.loss": "true"}) as (_, line):
        assert kcat(field(line, "kafka"), "-C", "-t", "t", "-e") == "0\n"
