"""The faults. Each strikes one node, or through it, for the length of a `with` block."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial

from durability.clients import PARTITIONS
from durability.disk import Fault as DiskFault
from durability.disk import written_bytes
from harness import admin_calls
from harness.cluster import Node, wait_for
from harness.links import Rule, between
from harness.schema import Message
from harness.transactions import codes
from harness.wire import ClosedError, Connection

from chaos.clock import YEAR_SECONDS
from chaos.rig import Rig

# It yields what it has done.
Fault = Callable[[Rig, Node], AbstractContextManager[str]]


@contextmanager
def kill(_: Rig, node: Node) -> Iterator[str]:
    node.kill()
    yield ""


@contextmanager
def stop(_: Rig, node: Node) -> Iterator[str]:
    assert node.stop() == 0, node.output()[-2000:]
    yield ""


@contextmanager
def pause(_: Rig, node: Node) -> Iterator[str]:
    node.pause()
    yield ""
    if node.process:
        node.resume()


@contextmanager
def power_cut(rig: Rig, node: Node) -> Iterator[str]:
    rig.cut_power(node)
    yield ""


@contextmanager
def blackout(rig: Rig, node: Node) -> Iterator[str]:
    """Of all nodes. Half of them strike again during the recovery, at a sync of this node."""
    rig.cut_power(*rig.nodes)
    if rig.random.random() < 0.5:
        yield ""
        return
    at_sync = rig.random.randint(1, 30)
    for each in rig.nodes:
        each.spawn({"POWER_LOSS_AT_SYNC": str(at_sync)} if each is node else {})
    deadline = time.monotonic() + 5
    while node.is_up and time.monotonic() < deadline:
        time.sleep(0.002)
    rig.cut_power(*rig.nodes)
    yield f"and again at sync {at_sync}"


@contextmanager
def _under(rig: Rig, rules: list[Rule], what: str) -> Iterator[str]:
    rig.links.impose(rules)
    yield what
    rig.links.lift(rules)


def isolate(rig: Rig, node: Node) -> AbstractContextManager[str]:
    if rig.random.random() < 0.5:
        return _under(rig, between(node, rig.nodes), "but clients reach it")
    return _under(rig, between(node, [*rig.nodes, None]), "")


def cut_links(rig: Rig, node: Node) -> AbstractContextManager[str]:
    rules = rig.random.sample(between(node, [*rig.nodes, None]), rig.random.randint(1, 4))
    return _under(rig, rules, ", ".join(f"{each.source} to {each.target}" for each in rules))


def slow_links(rig: Rig, node: Node) -> AbstractContextManager[str]:
    delay_ms = rig.random.choice([20, 100, 400, 1500])
    return _under(rig, between(node, [*rig.nodes, None], delay_ms), f"by {delay_ms} ms")


@contextmanager
def clock_jump(rig: Rig, node: Node) -> Iterator[str]:
    """Back by less than the hour by which a record's time may be ahead of the broker's."""
    seconds = rig.random.choice([-1800, -60, -2, 2, 60, 1800, YEAR_SECONDS])
    rig.clocks[node].set(seconds)
    yield f"by {seconds} s"
    rig.clocks[node].set(0)


@contextmanager
def _bad_disk(fault: DiskFault, rig: Rig, node: Node) -> Iterator[str]:
    rig.disks[node].begin(fault)
    yield ""
    if fault != "slow-syncs":
        # The directory stays offline until a restart, and what was not synced may be gone by then.
        rig.cut_power(node)
    rig.disks[node].end(fault)


@contextmanager
def wipe(rig: Rig, node: Node) -> Iterator[str]:
    node.kill()
    shutil.rmtree(node.data)
    rig.disks[node].settle()
    rig.rotting = None if rig.rotting is node else rig.rotting
    yield ""


@contextmanager
def rot(rig: Rig, node: Node) -> Iterator[str]:
    """Flips a byte in a file, zeroes a page of it, or cuts its end off."""
    rig.rotting = node
    rig.cut_power(node)
    kinds = ["extents/*.extent", "db/*.sst", "raft/*.log", "raft/*.sst"]
    found = [sorted(f for f in node.data.glob(kind) if f.stat().st_size) for kind in kinds]
    file = rig.random.choice(rig.random.choice([files for files in found if files])[-3:])
    size, harm = file.stat().st_size, rig.random.choice(["flipped", "zeroed", "cut"])
    at = rig.random.randrange(max(written_bytes(file), 1) if file.suffix == ".extent" else size)
    with file.open("r+b") as out:
        old = os.pread(out.fileno(), 4096, at)
        if harm == "cut":
            out.truncate(at)
        else:
            new = bytes([old[0] ^ 0xFF]) if harm == "flipped" else bytes(len(old))
            os.pwrite(out.fileno(), new, at)
    rig.disks[node].settle()
    yield f"{file.relative_to(node.data)} {harm} at byte {at} of {size}"


def _ask(node: Node, api: str, version: int, **request: object) -> Message | None:
    with suppress(OSError, ClosedError), Connection(node.port, timeout=3) as connection:
        return connection.call(api, version, **request)
    return None


@contextmanager
def reassign(rig: Rig, node: Node) -> Iterator[str]:
    ids = [each.id for each in rig.nodes]
    topics = [
        admin_calls.reassignment(name, {p: rig.random.sample(ids, 3) for p in range(PARTITIONS)})
        for name in rig.random.sample(rig.topics, 2)
    ]
    reply = _ask(node, "AlterPartitionReassignments", 1, topics=topics)
    yield "unanswered" if not reply else "" if 0 in codes(reply["responses"]) else "refused"


@contextmanager
def drain(rig: Rig, node: Node) -> Iterator[str]:
    """The balancer empties a broker, and later fills it again."""

    def set_to(value: str) -> bool:
        change = admin_calls.SET, "balancer.drain", value
        resources = [admin_calls.config_changes(admin_calls.BROKER, str(node.id), change)]
        return codes(_ask(node, "IncrementalAlterConfigs", 1, resources=resources)) == {0}

    yield "" if set_to("true") else "unanswered"
    rig.recover()
    wait_for(lambda: set_to("false"), f"the drain of {node} to end")


# In the order in which those of one mix begin. They end in the reverse order.
FAULTS: dict[str, Fault] = {
    "drain": drain,
    "reassign": reassign,
    "clock": clock_jump,
    "stop": stop,
    "isolate": isolate,
    "cut": cut_links,
    "delay": slow_links,
    "slow-syncs": partial(_bad_disk, "slow-syncs"),
    "fail-syncs": partial(_bad_disk, "fail-syncs"),
    "fail-writes": partial(_bad_disk, "fail-writes"),
    "full": partial(_bad_disk, "full"),
    "pause": pause,
    "kill": kill,
    "power": power_cut,
    "wipe": wipe,
    "rot": rot,
    "blackout": blackout,
}
# No cluster of three survives two of these at once.
DESTRUCTIVE = {"wipe", "rot"}
