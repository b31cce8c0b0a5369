"""Kills one node after another under an application that must not notice."""

import time
from random import Random

from harness.cluster import Cluster

from cluster.load import Load


def kill_under_load(cluster: Cluster, random: Random, rounds: int) -> int:
    """Returns how many of the victims led the quorum, as the first one does."""
    raft_leaders_killed = 0
    with Load(cluster, random) as load:
        for number in range(rounds):
            load.run_a_while()
            # Otherwise the node may be the last one in sync, so it comes back at once.
            stays_down = number % 3 != 2
            if stays_down:
                load.wait_until_replicated()
            raft_leader = cluster.raft_leader()
            victim = random.choice(cluster.brokers) if number else raft_leader
            raft_leaders_killed += victim is raft_leader
            print(f"round {number}: killing {victim}, with {raft_leader} leading the quorum")
            time.sleep(random.uniform(0, 0.1))
            victim.kill()
            if stays_down:
                load.run_a_while()
            victim.start()
        load.wait_until_replicated()
        load.finish_and_check()
    return raft_leaders_killed
