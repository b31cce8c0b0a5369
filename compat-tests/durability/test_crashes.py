"""Kills and power losses under load. What was acknowledged must be there, once and in order."""

import os

import pytest
from harness.broker import LIGHT_JVM

from durability.history import Kind, summary
from durability.workload import Workload

ROUNDS = 20
SYNCS_OFF = {"log.flush.interval.messages": 2**63 - 1}
ALL_INLINE = {"log.extent.threshold.bytes": -1}
# With these, a cut often meets a new extent, a flush of the index or a garbage collection.
SMALL_EXTENTS = {"log.extent.bytes": 1 << 20}
# Each repeat makes 40 cuts.
POWER_LOSS_REPEATS = int(os.environ.get("TEST_POWER_LOSS_REPEATS", "1"))
# A killed Kafka broker cannot register again until its old session has expired.
SHORT_SESSIONS = {"broker.session.timeout.ms": 2000, "broker.heartbeat.interval.ms": 300}


def assert_survives(broker, random, crashes):
    """Each of `crashes` ends the broker and starts it again, while the same clients keep going."""
    with Workload(broker, "crashes", random) as workload:
        for crash in crashes:
            workload.run_a_while()
            crash()
        workload.run_a_while()
        workload.finish()
    anomalies = workload.anomalies()
    assert not anomalies, summary(anomalies)


def test_kills(new_broker, random, kind, monkeypatch):
    for name, value in LIGHT_JVM.items():
        monkeypatch.setenv(name, value)
    broker = new_broker(SHORT_SESSIONS if kind == "kafka" else {}).start()

    def kill():
        broker.kill()
        broker.start()

    assert_survives(broker, random, [kill] * ROUNDS)


@pytest.mark.klamm_only
@pytest.mark.parametrize("repeat", range(POWER_LOSS_REPEATS))
@pytest.mark.parametrize(
    ("settings", "rounds"),
    [({}, ROUNDS), (SMALL_EXTENTS, 12), (ALL_INLINE | SMALL_EXTENTS, 8)],
    ids=["default", "small-extents", "all-inline"],
)
def test_power_losses(new_machine, random, settings, rounds, repeat):
    machine = new_machine(settings)
    machine.start()

    def lose_power():
        machine.lose_power()
        machine.start()

    assert_survives(machine.broker, random, [lose_power] * rounds)


@pytest.mark.klamm_only
def test_power_loss_after_a_kill(new_machine, random):
    """A restart finds unsynced bytes in the page cache, and must not take them for synced."""
    machine = new_machine()
    machine.start()

    def kill():
        machine.broker.kill()
        machine.start()

    def lose_power():
        machine.lose_power()
        machine.start()

    assert_survives(machine.broker, random, [kill, lose_power] * 4)


@pytest.mark.klamm_only
@pytest.mark.parametrize("settings", [{}, ALL_INLINE], ids=["default", "all-inline"])
def test_with_syncs_off_a_power_loss_takes_the_tail_and_only_that(new_machine, random, settings):
    machine = new_machine(SYNCS_OFF | settings)
    machine.start()
    anomalies = []
    for number in range(4):
        with Workload(machine.broker, f"unsynced-{number}", random) as workload:
            workload.run_a_while()
            machine.lose_power()
        machine.start()
        anomalies += workload.anomalies()
    kinds = {each.kind for each in anomalies}
    assert Kind.UNSEEN_WRITE in kinds, "the harness missed the loss"
    assert kinds <= {Kind.UNSEEN_WRITE, Kind.COMMIT_REGRESSION}, summary(anomalies)


@pytest.mark.klamm_only
def test_with_syncs_off_a_clean_stop_still_makes_everything_durable(new_machine, random):
    machine = new_machine(SYNCS_OFF)
    machine.start()

    def stop_then_lose_power():
        assert machine.broker.stop() == 0
        machine.lose_power()
        machine.start()

    assert_survives(machine.broker, random, [stop_then_lose_power] * 3)
