"""Nodes that know each other by name, when every lookup takes 20 seconds."""

import time
from collections import Counter
from pathlib import Path

import pytest
from durability.disk import build_shim
from harness import calls
from harness.cluster import Cluster
from harness.records import batch_of

pytestmark = pytest.mark.klamm_only

LOOKUP_SECONDS = 20


def test_two_nodes_go_on_while_they_look_for_a_dead_one(tmp_path, full):
    library = build_shim(tmp_path, Path(__file__).with_name("slow_dns.c"))
    cluster = Cluster("klamm", tmp_path)
    voters = ",".join(f"{it.id}@node-{it.id}.test:{it.controller_port}" for it in cluster.brokers)
    lookups = {node: node.log.with_name("lookups") for node in cluster.brokers}
    for node in cluster.brokers:
        node.settings["controller.quorum.voters"] = voters
        node.settings["advertised.listeners"] = f"PLAINTEXT://node-{node.id}.test:{node.port}"
        node.env = {"LD_PRELOAD": str(library), "SLOW_DNS_FILE": str(lookups[node])}

    with cluster:
        with cluster.connect() as connection:
            connection.call("CreateTopics", 7, topics=[calls.new_topic("t", replication_factor=3)])
        cluster.wait_for_isr("t")
        dead = cluster.leader("t")
        began = time.monotonic()
        for file in lookups.values():
            file.touch()
        dead.kill()

        # The one that now follows needs a connection that it did not have before.
        survivors = cluster.live_brokers()
        cluster.wait_for_isr("t", [node.id for node in survivors])
        end = time.monotonic() + (2 * LOOKUP_SECONDS if full else 2)
        with cluster.leader("t").connect() as connection:
            request = calls.produce_request(calls.Topic("t"), batch_of(b"x"), timeout_ms=10_000)
            while time.monotonic() < end:
                assert calls.produced(connection.call("Produce", 12, **request))["error_code"] == 0
                time.sleep(0.05)

        counts = [Counter(lookups[node].read_text().split()) for node in survivors]
        rounds = 1 + (time.monotonic() - began) // LOOKUP_SECONDS
        assert 0 < max(count for each in counts for count in each.values()) <= rounds
