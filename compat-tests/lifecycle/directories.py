"""Brokers with several data directories."""

from pathlib import Path

from harness.broker import Broker
from harness.cluster import wait_for
from harness.storage_calls import move_replica, placement
from harness.wire import Connection


def use_directories(broker: Broker, *paths: Path) -> list[Path]:
    """From the next start on. The default is two below `broker.data`."""
    chosen = list(paths) or [broker.data / "first", broker.data / "second"]
    broker.settings["log.dirs"] = ",".join(map(str, chosen))
    return chosen


def placed(broker: Broker, topic: str, future: bool = False) -> dict[int, Path]:
    with Connection(broker.port) as connection:
        return placement(connection, topic, future)


def start_moves(broker: Broker, topic: str, targets: dict[int, Path]) -> None:
    with Connection(broker.port) as connection:
        for partition, path in targets.items():
            assert move_replica(connection, path, topic, partition) == 0


def wait_until_placed(broker: Broker, topic: str, targets: dict[int, Path]) -> None:
    def has_arrived() -> bool:
        return placed(broker, topic) == targets and not placed(broker, topic, future=True)

    wait_for(has_arrived, f"{topic} to be in {targets}")


def move(broker: Broker, topic: str, targets: dict[int, Path]) -> None:
    """`targets` has to name every replica of the topic on this broker."""
    start_moves(broker, topic, targets)
    wait_until_placed(broker, topic, targets)
