"""Incidents, each found and mended with the command that `klamm status` gives."""

import shlex
import shutil
import time
from urllib.request import urlopen

import pytest
from harness.broker import Broker
from harness.cluster import wait_for
from harness.ports import HOST

from cli import incidents
from cli.command import Klamm
from cli.incidents import IMPATIENT, MIB, repeating
from cli.problems import await_mended, await_problem, await_status, problems_of
from cli.witness import Witness

pytestmark = pytest.mark.klamm_only


def advised(problem):
    program, *arguments = shlex.split(problem["command"])
    assert program == "klamm"
    return arguments


def test_a_flood(tmp_path):
    with incidents.flood(tmp_path) as broker:
        klamm = Klamm(broker.address)
        hot = await_problem(klamm, "partition-hot")
        assert "orders-0" in hot["summary"]

        def is_flood_on_top():
            rates = [it["per_second"]["produced_bytes"] for it in klamm.json(*advised(hot))]
            return len(rates) == 2 and rates[0] > MIB > rates[1] > 0

        wait_for(is_flood_on_top, "the flood and the other client")
        first = klamm.json(*advised(hot))[0]
        assert (first["user"], first["client_id"], first["host"]) == ("ANONYMOUS", "importer", HOST)
        assert klamm.table("top", "--by", "topic")[1][:4] == ["-", "-", "-", "orders"]
        connected = {it["client_id"]: it for it in klamm.json("top", "--connections")}
        assert "python" in connected["importer"]["software"] and connected["importer"]["version"]
        page = urlopen(f"http://{HOST}:{broker.http_port}/metrics").read().decode()
        assert 'produced_bytes_per_second{user="ANONYMOUS",client_id="importer"' in page

        klamm.run("quota", "set", "--client-id", "importer", "--producer-byte-rate", "500KiB")

        def is_throttled():
            first = klamm.json("top", "--sort", "throttled")[0]
            return first["client_id"] == "importer" and first["per_second"]["throttled_ms"] > 100

        wait_for(is_throttled, "the quota to show")
        await_mended(klamm, "partition-hot")


def test_a_stuck_consumer(tmp_path):
    with incidents.stuck_consumer(tmp_path) as broker:
        klamm = Klamm(broker.address)
        # On a slow machine, the healthy member may seem stalled for a moment too.
        wait_for(lambda: klamm.json("group", "describe", "billing")["lag"] == 5, "half to be read")
        stalled = await_problem(klamm, "consumer-stalled")
        assert "Client frozen on" in stalled["summary"] and HOST in stalled["summary"]
        (behind,) = (
            it for it in klamm.json("group", "describe", "billing")["partitions"] if it["lag"]
        )
        assert (behind["client_id"], behind["host"].strip("/")) == ("frozen", HOST)
        assert behind["lag_ms"] >= 2000
        assert (
            f"$ {stalled['command']} --bootstrap-server={broker.address}\n"
            in klamm.attempt("status").stdout.decode()
        )
        klamm.run(*advised(stalled))
        await_mended(klamm, "consumer-stalled")


def test_a_hanging_transaction(tmp_path):
    with incidents.hanging_transaction(tmp_path) as broker:
        klamm = Klamm(broker.address)
        hanging = await_problem(klamm, "transaction-hanging")
        listed = klamm.json("transaction", "list")
        assert [it["id"] for it in listed["coordinated"]] == ["healthy"]
        (start,) = (it["start_offset"] for it in listed["hanging"])
        assert (
            klamm.json("topic", "describe", "ledger")["partitions"][0]["last_stable_offset"]
            == start
        )
        known = "--topic", "ledger", "--partition", 0, "--start-offset", start + 1, "--yes"
        assert "no transaction hangs" in klamm.fails("transaction", "abort", *known)
        assert "--yes" in klamm.fails(*advised(hanging))
        klamm.run(*advised(hanging), "--yes")
        await_mended(klamm, "transaction-hanging")


def test_a_filling_disk(tmp_path, small_disk):
    with incidents.filling_disk(tmp_path, small_disk) as broker:
        klamm = Klamm(broker.address)
        filling = await_problem(klamm, "disk-filling")
        assert "It will be full in about" in filling["summary"]
        klamm.run(*advised(filling))
        await_mended(klamm, "disk-filling")


def test_a_dead_broker(tmp_path):
    with incidents.dead_broker(tmp_path) as broker:
        klamm = Klamm(broker.address)
        down = await_problem(klamm, "broker-down", "Broker 3 ")

        def missing():
            unhealthy = klamm.json("partition", "list", "--unhealthy")
            return {id for it in unhealthy for id in it["replicas"] if id not in it["isr"]}

        wait_for(lambda: missing() == {3}, "short ISRs")
        klamm.run(*advised(down), "--yes")
        await_status(klamm, 0, set())


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with Broker(
        "klamm", tmp_path_factory.mktemp("impatient"), IMPATIENT | {"status.patience.ms": 1000}
    ) as broker:
        yield Klamm(broker.address), Witness(broker.address)


def test_a_group_that_keeps_rebalancing(impatient, name):
    klamm, witness = impatient
    witness.fill(witness.create(name), 1)

    def join_and_leave():
        member = witness.consumer(name, {"group.protocol": "consumer"})
        member.subscribe([name])
        wait_for(lambda: member.poll(0.05) is not None, "a record")
        member.close()

    with repeating(join_and_leave):
        assert advised(await_problem(klamm, "group-rebalancing")) == ["group", "describe", name]
    await_mended(klamm, "group-rebalancing")


def test_lag_that_retention_is_about_to_overtake(impatient, name):
    klamm, witness = impatient
    witness.commit(name, witness.create(name, config={"retention.bytes": "100000"}), {0: 0})
    witness.write(name, [{"value": bytes(1000)}] * 90)
    klamm.run(*advised(await_problem(klamm, "lag-near-retention")))
    assert witness.setting(name, "retention.bytes") == "200000"
    await_mended(klamm, "lag-near-retention")


def test_a_transaction_whose_producer_is_gone(impatient, name):
    klamm, witness = impatient
    producer = witness.open_transaction(witness.create(name), "never")
    witness.write(name, [{"value": "held back"}])
    klamm.run(*advised(await_problem(klamm, "transaction-open")), "--yes")
    assert [it.value() for it in witness.read(name)] == [b"held back"]
    with pytest.raises(Exception, match="(?i)fenced"):
        producer.commit_transaction(60)
    assert "only one that is Ongoing" in klamm.fails("transaction", "abort", name, "--yes")


@pytest.mark.parametrize(
    ("config", "setting"),
    [
        ({}, "retention.bytes"),
        ({"remote.storage.enable": "true"}, "local.retention.bytes"),
        ({"cleanup.policy": "compact"}, None),
    ],
)
def test_the_remedy_for_a_full_disk_deletes_no_more_than_it_says(
    new_broker, tmp_path, config, setting
):
    settings = {
        "log.dir.min.free.bytes": shutil.disk_usage(tmp_path).free // 2,
        "remote.log.storage.url": f"file://{tmp_path}/bucket",
    }
    broker = new_broker(settings).start()
    klamm, witness = Klamm(broker.address), Witness(broker.address)
    witness.write(witness.create("large", config=config), [{"key": "k", "value": bytes(9000)}])
    size = klamm.json("topic", "describe", "large")["partitions"][0]["size_bytes"]
    short = await_problem(klamm, "disk-nearly-full")
    assert "The largest here is large" in short["advice"]
    assert (short["command"] and advised(short)[-1]) == (
        setting and f"--config={setting}={size // 2}"
    )


def test_a_group_that_waits_for_a_transaction_is_not_blamed(impatient, name):
    klamm, witness = impatient
    witness.commit(name, witness.create(name), {0: 0})
    producer, member = witness.open_transaction(name, "slow"), witness.consumer(name)
    member.subscribe([name])
    wait_for(lambda: member.poll(0.1) or member.assignment(), "a partition")
    time.sleep(1.1)  # The broker's patience, since the last rebalance.
    await_problem(klamm, "transaction-open")
    assert "consumer-stalled" not in problems_of(klamm)
    member.close()
    producer.abort_transaction(60)
