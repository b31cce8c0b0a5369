"""Three combined nodes die, freeze and restart under an application that must not notice."""

import pytest
from durability.disk import Disk
from durability.machine import Machine

from cluster.kills import kill_under_load
from cluster.load import Load

KILLS, FULL_KILLS = 15, 30
SYNCS_OFF = {"log.flush.interval.messages": 2**63 - 1}


def on_fragile_disks(cluster, shim, random):
    """Returns the machine of each node."""
    machines = {}
    for node in cluster.nodes.values():
        machines[node] = Machine(node, Disk(node.log.parent, shim, random))
        node.env = machines[node].disk.env()
    return machines


@pytest.mark.timeout(1800)
def test_kills(new_cluster, random, full):
    kills = FULL_KILLS if full else KILLS
    assert kill_under_load(new_cluster().start(), random, kills) < kills


def test_rolling_restart(new_cluster, random):
    cluster = new_cluster().start()
    with Load(cluster, random, {"min.insync.replicas": "2"}) as load:
        owned = load.group.owned()
        revoked = [load.group.revoked(member) for member in owned]
        raft_leader = cluster.raft_leader()
        for node in sorted(cluster.brokers, key=lambda each: each is not raft_leader):
            load.run_a_while()
            assert node.stop() == {"klamm": 0, "kafka": 143}[cluster.kind]
            load.run_a_while()
            node.start()
            load.wait_until_replicated()
        load.finish_and_check()
        assert [load.group.revoked(member) for member in owned] == revoked, "the group rebalanced"


def test_a_frozen_raft_leader_is_replaced_and_does_no_harm_when_it_wakes(new_cluster, random):
    cluster = new_cluster().start()
    with Load(cluster, random) as load:
        load.run_a_while()
        load.wait_until_replicated()
        frozen = cluster.raft_leader()
        assert frozen.id in {each.leader for each in cluster.partitions(load.topic)}
        frozen.pause()
        cluster.wait_for_isr(load.topic, set(cluster.nodes) - {frozen.id})
        frozen.resume()
        load.wait_until_replicated()
        load.finish_and_check()


@pytest.mark.klamm_only
def test_all_three_lose_power_at_once(new_cluster, shim, random):
    cluster = new_cluster()
    machines = on_fragile_disks(cluster, shim, random)
    with Load(cluster.start(), random) as load:
        for _ in range(3):
            load.run_a_while()
            for node in machines:
                node.pause()
            for machine in machines.values():
                machine.lose_power()
            cluster.start()
        load.wait_until_replicated()
        load.finish_and_check()


@pytest.mark.klamm_only
def test_with_syncs_off_one_at_a_time_may_lose_power(new_cluster, shim, random):
    """The node comes back at once with a shorter log, and must not lead with it."""
    cluster = new_cluster(SYNCS_OFF | {"min.insync.replicas": 2})
    machines = on_fragile_disks(cluster, shim, random)
    with Load(cluster.start(), random) as load:
        for node, machine in machines.items():
            load.run_a_while()
            machine.lose_power()
            node.start()
            load.wait_until_replicated()
        load.finish_and_check()
