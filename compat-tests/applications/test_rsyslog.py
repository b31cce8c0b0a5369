"""rsyslog ships what it receives over TCP into a topic that does not exist yet."""

import json
import socket

from harness.cluster import wait_for
from harness.ports import HOST, free_ports
from harness.probes import kcat
from transactions import views

CONFIGURATION = """
module(load="imtcp")
module(load="omkafka")
template(name="json" type="list" option.jsonf="on") {{
  property(outname="host" name="hostname" format="jsonf")
  property(outname="program" name="app-name" format="jsonf")
  property(outname="text" name="msg" format="jsonf")
}}
ruleset(name="ship") {{
  action(type="omkafka" broker={brokers} topic="logs" template="json" partitions.auto="on"
         confParam=["compression.codec=lz4", "enable.idempotence=true"])
}}
input(type="imtcp" address="{host}" port="{port}" ruleset="ship")
"""


def test_every_line_arrives_once(new_cluster, new_app, tmp_path):
    cluster = new_cluster({"num.partitions": 3}).start()
    [port], file = free_ports(1), tmp_path / "rsyslog.conf"
    brokers = json.dumps(cluster.address.split(","))
    file.write_text(CONFIGURATION.format(brokers=brokers, host=HOST, port=port))
    daemon = new_app("rsyslog", "rsyslog", file).start()

    texts = [f'line {number:05} says "grüß dich"' for number in range(20_000)]
    with wait_for(lambda: socket.create_connection((HOST, port)), "rsyslog's port") as sender:
        lines = (f"<14>1 2026-01-01T00:00:00Z web shop - - - {text}\n" for text in texts)
        sender.sendall("".join(lines).encode())
    wait_for(lambda: sum(views.end_offsets(cluster, "logs")) >= len(texts), "the lines")
    daemon.stop()

    # Each record ends in a line feed.
    stored = map(json.loads, kcat(cluster.address, "-Cetlogs", "-f%s").splitlines())
    assert sorted(stored, key=lambda each: each["text"]) == [
        {"host": "web", "program": "shop", "text": text} for text in texts
    ]
