"""The power fails during a start, at each of its syncs in turn."""

from itertools import count

import pytest

from durability import single

pytestmark = pytest.mark.klamm_only


def write_small_and_bulk(broker, random, stored):
    for size in (100, 40_000, 100):
        value = random.randbytes(size)
        assert single.produce(broker, value) == (0, len(stored))
        stored.append(value)


def test_power_loss_during_the_first_start(new_machine, random):
    for sync in count(1):
        print(f"power loss at sync {sync}")
        machine, stored = new_machine(), []
        interrupted = machine.lose_power_while_starting(at_sync=sync)
        machine.start()
        single.create_topic(machine.broker)
        write_small_and_bulk(machine.broker, random, stored)
        machine.lose_power()
        machine.start()
        assert single.read_values(machine.broker) == stored
        machine.broker.kill()
        if not interrupted:
            break
    assert sync > 1, "no start was interrupted"


def test_power_loss_during_recovery(new_machine, random):
    machine, stored = new_machine(), []
    machine.start()
    single.create_topic(machine.broker)
    for sync in count(1):
        print(f"power loss at sync {sync}")
        write_small_and_bulk(machine.broker, random, stored)
        machine.lose_power()
        interrupted = machine.lose_power_while_starting(at_sync=sync)
        machine.start()
        assert single.read_values(machine.broker) == stored
        if not interrupted:
            break
    assert sync > 1, "no recovery was interrupted"
