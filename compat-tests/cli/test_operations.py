"""Routine work: quotas, brokers' settings, moves, elections, voters and profiles."""

import json
import os
import stat
import subprocess

import pytest
from harness.broker import klamm_binary
from harness.cluster import Cluster, wait_for

from cli.command import Klamm
from cli.witness import Witness

pytestmark = pytest.mark.klamm_only


def test_quotas_are_set_listed_and_deleted(klamm):
    pair = "--user", "a b", "--default-client-id"
    klamm.run("quota", "set", *pair, "--consumer-byte-rate", "1.5MiB", "--request-percentage", 50)
    klamm.run("quota", "set", "--ip", "192.0.2.1", "--connection-creation-rate", 5)
    assert klamm.json("quota", "list") == [
        {
            "entity": {"user": "a b", "client-id": None},
            "limits": {"consumer_byte_rate": 3 << 19, "request_percentage": 50},
        },
        {"entity": {"ip": "192.0.2.1"}, "limits": {"connection_creation_rate": 5}},
    ]
    assert "(default)  -          consumer_byte_rate        1.5 MiB/s" in klamm.run("quota", "list")
    klamm.run("quota", "delete", *pair, "--limit", "request_percentage")
    assert list(klamm.json("quota", "list")[0]["limits"]) == ["consumer_byte_rate"]
    klamm.run("quota", "delete", *pair)
    klamm.run("quota", "delete", "--ip", "192.0.2.1")
    assert klamm.json("quota", "list") == []
    assert "no such quota" in klamm.fails("quota", "delete", *pair)
    assert "KiB" in klamm.fails("quota", "set", *pair, "--producer-byte-rate", "1MB", code=2)
    assert "without `User:`" in klamm.fails("quota", "delete", "--user", "User:a", code=2)
    klamm.fails("quota", "set", *pair, "--producer-byte-rate", "nan")


def test_a_brokers_settings_and_log_levels_change(new_broker):
    broker = new_broker().start()
    klamm = Klamm(broker.address)
    klamm.run("broker", "alter", "--config", "log.retention.ms=7200000")
    klamm.run("broker", "alter", 1, "--config", "log.retention.bytes=5000")
    assert klamm.table("broker", "config")[1:] == [["log.retention.ms", "7200000", "cluster"]]
    own = klamm.table("broker", "config", 1)
    assert ["log.retention.bytes", "5000", "broker"] in own and ["node.id", "1", "file"] in own
    witness = Witness(broker.address)
    assert witness.setting(witness.create("new"), "retention.bytes") == "5000"
    assert "node.id" in klamm.fails("broker", "alter", 1, "--config", "node.id=2")
    assert "does not exist" in klamm.fails("broker", "config", 7)

    requests = "--logger", "kafka.request.logger"
    klamm.run("broker", "log-level", 1, "debug", *requests)
    assert ["kafka.request.logger", "DEBUG"] in klamm.table("broker", "log-level", 1)
    wait_for(lambda: "DescribeConfigs" in broker.log.read_text(), "the request log")
    klamm.run("broker", "log-level", 1, "--reset", *requests)
    assert ["kafka.request.logger", "DEBUG"] not in klamm.table("broker", "log-level", 1)
    assert "LOUD" in klamm.fails("broker", "log-level", 1, "loud")


def test_a_subscription_comes_and_goes(klamm):
    klamm.run(
        "client-metrics",
        "alter",
        "some",
        "--config",
        "metrics=a.,b.",
        "--config",
        "match=client_id=x",
    )
    assert ["some", "metrics", "a.,b."] in klamm.table("client-metrics", "list")
    klamm.run("client-metrics", "delete", "some")
    assert klamm.json("client-metrics", "list") == {}
    assert "does not exist" in klamm.fails("client-metrics", "delete", "some")


def test_a_replica_moves_to_another_directory(new_broker, tmp_path):
    dirs = [str(tmp_path / name) for name in "ab"]
    broker = new_broker({"log.dirs": ",".join(dirs)}).start()
    klamm, witness = Klamm(broker.address), Witness(broker.address)
    witness.fill(witness.create("moved"), 5)

    def places():
        return [it["dir"] for it in klamm.json("broker", "dirs", 1) if it["topic"] == "moved"]

    (other,) = set(dirs) - set(places())
    klamm.run("partition", "move", "moved", "--broker", 1, "--dir", other)
    wait_for(lambda: places() == [other], "the move")
    assert len(witness.read("moved")) == 5
    assert "no such data directory" in klamm.fails(
        "partition", "move", "moved", "--broker", 1, "--dir", "/none"
    )


def test_replicas_move_and_leaders_are_elected(tmp_path):
    settings = {"auto.leader.rebalance.enable": "false", "offsets.topic.num.partitions": 1}
    # A broker that a busy machine had fenced would be left out of the plans.
    settings["broker.session.timeout.ms"] = 30_000
    with Cluster("klamm", tmp_path, settings) as cluster:
        klamm, witness = Klamm(cluster[1].address), Witness(cluster[1].address)
        witness.fill(witness.create("orders", 2, replica_assignment=[[1], [1]]), 5)

        def replicas():
            return [it.replicas for it in cluster.partitions("orders")]

        assert "fewer than 4" in klamm.fails("topic", "alter", "orders", "--replication-factor", 4)
        klamm.run("topic", "alter", "orders", "--replication-factor", 2, "--wait")
        assert sorted(replicas()) == [[1, 2], [1, 3]]
        klamm.run("partition", "move", "orders", "--to", "2,1", "--wait")
        assert klamm.json("partition", "list", "--broker", 3) == []
        assert klamm.table("partition", "elect")[1:] == [["orders", n, "elected"] for n in "01"]
        assert [it.leader for it in cluster.partitions("orders")] == [2, 2]
        assert "No partition needs" in klamm.run("partition", "elect", "orders")

        cluster[3].stop()
        klamm.run("partition", "move", "orders", "-p", 0, "--to", "2,3")
        klamm.run("partition", "cancel", "orders")
        assert replicas() == [[2, 1], [2, 1]]
        assert "is moving" in klamm.fails("partition", "cancel", "orders")
        assert "--yes" in klamm.fails("topic", "alter", "orders", "--replication-factor", 1)
        klamm.run("topic", "alter", "orders", "--replication-factor", 1, "--wait", "--yes")
        assert replicas() == [[2], [2]] and len(witness.read("orders")) == 5


def test_an_unclean_election_asks_first(tmp_path):
    with Cluster("klamm", tmp_path, combined=1, brokers=2) as cluster:
        klamm, witness = Klamm(cluster[1].address), Witness(cluster[1].address)
        witness.create("orders", replica_assignment=[[2, 3]])
        cluster[3].stop()
        cluster.wait_for_isr("orders", [2])
        cluster[2].stop()
        cluster.start(cluster[3])
        assert "no new leader" in klamm.fails("partition", "elect", "orders")
        assert "lost for good" in klamm.fails("partition", "elect", "--unclean")
        klamm.run("partition", "elect", "--unclean", "--yes")
        assert cluster.leader("orders") is cluster[3]


def test_voters_are_added_and_removed(tmp_path):
    with Cluster("klamm", tmp_path) as cluster:
        klamm = Klamm(cluster[1].address)

        def voters():
            return {it["id"]: it["up"] for it in klamm.json("voter", "list")["voters"]}

        new = cluster.add(broker=False, controller=True)
        new.settings["controller.quorum.voters"] = cluster[1].settings["controller.quorum.voters"]
        new.spawn()
        add = "voter", "add", new.id, new.controller_address
        wait_for(lambda: klamm.attempt(*add).returncode == 0, "the new controller to listen")
        cluster[3].kill()
        wait_for(
            lambda: voters() == {1: True, 2: True, 3: False, 4: True}, "the dead voter to show"
        )
        assert "--yes" in klamm.fails("voter", "remove", 3)
        klamm.run("voter", "remove", 3, "--yes")
        assert list(voters()) == [1, 2, 4]
        assert "no voter" in klamm.fails("voter", "remove", 3, "--yes")
        new.kill()
        wait_for(lambda: not voters()[4], "the dead voter to show")
        assert "no majority" in klamm.fails("voter", "remove", 2, "--yes")


def test_flags_beat_variables_and_those_beat_the_current_profile(lone, new_broker, tmp_path):
    other = new_broker().start()
    here, there = (Klamm(it.address).json("status")["cluster_id"] for it in (lone, other))

    def run(*arguments, **variables):
        env = os.environ | {"XDG_CONFIG_HOME": str(tmp_path)} | variables
        return subprocess.run(
            [klamm_binary(), *arguments], env=env, cwd=tmp_path, capture_output=True, text=True
        )

    def cluster(*arguments, **variables):
        done = run("status", "--json", *arguments, **variables)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)["cluster_id"], done.stderr

    (tmp_path / "client.properties").write_text(
        f"bootstrap.servers={lone.address}\nsecret=hunter2\n"
    )
    assert run("profile", "save", "here", "--command-config", "client.properties").returncode == 0
    run("profile", "save", "there", "-b", other.address, "--command-property", "a=hunter2")
    listed = run("profile", "use", "here").stdout
    assert str(tmp_path / "client.properties") in listed and "hunter2" not in listed
    assert stat.S_IMODE((tmp_path / "klamm/profiles.json").stat().st_mode) == 0o600

    assert cluster() == (here, "warning: these properties have no effect: secret\n")
    assert (
        cluster("-b", other.address) == cluster(KLAMM_BOOTSTRAP_SERVER=other.address) == (there, "")
    )
    assert cluster("--command-property", "client.id=other")[0] == here
    assert cluster(KLAMM_PROFILE="there")[0] == there
    assert cluster("--profile", "there", KLAMM_BOOTSTRAP_SERVER=lone.address)[0] == there
    assert (
        cluster("--command-config", "client.properties", KLAMM_BOOTSTRAP_SERVER=other.address)[0]
        == here
    )
    assert cluster(KLAMM_COMMAND_CONFIG="client.properties")[0] == here
    run("profile", "delete", "there")
    assert "no profile there" in run("status", "--profile", "there").stderr
