"""Brokers that hold much: many bytes, or many partitions. Each round has new ones."""

from pathlib import Path

from benchmark.rounds import Rounds
from benchmark.schedule import lone_brokers
from benchmark.trio import Trio
from benchmark.workloads import Limit, Plan, Workload

WIDE = Workload("Many partitions", "wide")
AT_REST = Limit(10, 0)


def play_restart(rounds: Rounds, home: Path, plan: Plan) -> None:
    title = f"Start after kill -9 with {plan.stored_bytes / 1e9:.0f} GB stored"
    with lone_brokers(rounds, home) as brokers:
        for number in range(rounds.count):
            for broker, outcome in rounds.turns(brokers, number):
                rounds.announce(number, title, broker.kind)
                broker.start_afresh()
                outcome.add({f"{title} (ms)": broker.crash_with(plan.stored_bytes) * 1000})
                broker.close()


def play_wide(rounds: Rounds, home: Path, plan: Plan) -> None:
    title = f"{plan.many_partitions:,} partitions"
    with lone_brokers(rounds, home) as brokers:
        for number in range(rounds.count):
            for broker, outcome in rounds.turns(brokers, number):
                rounds.announce(number, title, broker.kind)
                broker.start_afresh()
                result = broker.run(WIDE, AT_REST, f"-partitions={plan.many_partitions}")
                cores = result["broker_cpu_seconds"] / result["seconds"]
                outcome.add(
                    {
                        f"{title}, creation (ms)": result["ready_millis"],
                        f"{title}, idle CPU (% of a core)": cores * 100,
                        f"{title}, resident memory (MB)": broker.idle_megabytes(),
                    }
                )
                broker.close()


def play_failover(rounds: Rounds, home: Path, plan: Plan) -> None:
    title = f"{plan.many_partitions:,} partitions, failover"
    trios = [Trio(kind, home / kind, relayed=False) for kind in rounds.outcomes]
    for number in range(rounds.count):
        for trio, outcome in rounds.turns(trios, number):
            rounds.announce(number, title, trio.kind)
            try:
                trio.start()
                result = trio.lose_a_node(plan.many_partitions)
            finally:
                trio.close()
            outcome.add({f"{title} (ms)": result["outage_millis"]})
