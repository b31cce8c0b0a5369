"""Transactions and ids that their producers have left behind."""

import time

import pytest
from clients.tools import run_tool, table
from harness import calls
from harness.codes import INVALID_PRODUCER_ID_MAPPING, TRANSACTIONAL_ID_NOT_FOUND
from harness.transactions import (
    COMMIT,
    Transactor,
    codes,
    describe_producers,
    describe_transaction,
    stable_offset,
    stable_offsets,
)

from transactions.single import GROUP, TOPIC, committed_values, connect, settings_for


@pytest.mark.parametrize("protocol", [1, 2])
def test_a_transaction_times_out_after_a_restart(new_broker, kind, protocol):
    broker = new_broker(settings_for(kind)).start()
    with connect(broker) as connection:
        patient = Transactor(connection, "patient", protocol).start()
        silent = Transactor(connection, "silent", protocol, timeout_ms=5000).start()
        began = time.monotonic()
        silent.write(TOPIC, b"never committed")
        silent.stage(GROUP, TOPIC, {0: 7})
        held_at = patient.write(TOPIC, b"in time")
    broker.kill()

    with connect(broker.start()) as connection:
        silent, patient = silent.but(caller=connection), patient.but(caller=connection)
        calls.wait_until(lambda: stable_offset(connection, TOPIC) == held_at, "the timeout", 60)
        assert time.monotonic() - began > 4.9
        silent.wait_until_settled()
        assert silent.describe()["transaction_state"] == "CompleteAbort"
        assert silent.end(COMMIT)["error_code"] != 0
        unset = stable_offsets(connection, GROUP, TOPIC)
        assert (unset["error_code"], unset["committed_offset"]) == (0, -1)
        patient.finish(COMMIT)
        assert committed_values(connection) == [b"in time"]


def test_an_idle_id_and_its_producer_expire_but_an_open_transaction_does_not(new_broker, kind):
    expiry = {
        "transactional.id.expiration.ms": 4000,
        "transaction.remove.expired.transaction.cleanup.interval.ms": 200,
        "producer.id.expiration.ms": 4000,
    }
    broker = new_broker(settings_for(kind, expiry)).start()

    def is_forgotten(id):
        return describe_transaction(connection, id)["error_code"] == TRANSACTIONAL_ID_NOT_FOUND

    def producer_ids():
        active = describe_producers(connection, TOPIC)["active_producers"]
        return {each["producer_id"] for each in active}

    with connect(broker) as connection:
        busy = Transactor(connection, "busy").start()
        busy.write(TOPIC, b"open for longer")
        idle = Transactor(connection, "idle").start()
        idle.write(TOPIC, b"done")
        idle.finish(COMMIT)
        assert not is_forgotten("idle")
        calls.wait_until(lambda: is_forgotten("idle"), "the id to expire", 60, 0.05)
        calls.wait_until(lambda: producer_ids() == {busy.producer_id}, "the producer", 60, 0.05)
        assert codes(idle.add_partitions(TOPIC)) == {INVALID_PRODUCER_ID_MAPPING}
    broker.kill()

    with connect(broker.start()) as connection:
        assert is_forgotten("idle")
        assert Transactor(connection, "idle").start().producer_id != idle.producer_id
        busy.but(caller=connection).finish(COMMIT)
        assert committed_values(connection) == [b"open for longer", b"done"]


def test_kafkas_tool_finds_and_aborts_a_hanging_transaction(new_broker, kind):
    unchecked = {"transaction.partition.verification.enable": "false"}
    broker = new_broker(settings_for(kind, unchecked)).start()
    partition = f"--topic {TOPIC.name} --partition 0"

    def hanging():
        line = "transactions find-hanging --broker-id 1 --max-transaction-timeout 0"
        found = table(run_tool(broker.address, line))
        return [
            (each["Topic"], int(each["ProducerId"]), int(each["StartOffset"])) for each in found
        ]

    with connect(broker) as connection:
        stuck = Transactor(connection, "stuck", protocol=1).start()
        stuck.write(TOPIC, b"before")
        stuck.finish(COMMIT)
        # A late batch, of which the coordinator knows nothing.
        start = stuck.produce(TOPIC, b"late")["base_offset"]
        healthy = Transactor(connection, "healthy").start()
        healthy_start = healthy.write(TOPIC, b"after")

        listed = table(run_tool(broker.address, "transactions list"))
        states = {each["TransactionalId"]: each["TransactionState"] for each in listed}
        assert states == {"stuck": "CompleteCommit", "healthy": "Ongoing"}
        assert hanging() == [(TOPIC.name, stuck.producer_id, start)]
        assert stable_offset(connection, TOPIC) == start

        run_tool(broker.address, f"transactions abort {partition} --start-offset {start}")
        assert stable_offset(connection, TOPIC) == healthy_start
        healthy.finish(COMMIT)
        assert committed_values(connection) == [b"before", b"after"]
        assert hanging() == []
