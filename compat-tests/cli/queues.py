"""Share groups and Streams groups for the command line and the console to look at."""

from harness import calls
from harness.calls import Caller, Topic, wait_until
from harness.share import ONE_STATE_REPLICA, Worker, describe_offsets, start_at
from harness.streams import Thread, subtopology
from security.guarded import LONE

DEAD_LETTER_TOPIC = "errors.deadletterqueue.topic.name"
TAKES_DEAD_LETTERS = {"errors.deadletterqueue.group.enable": "true"}
LONE_WITH_QUEUES = (
    LONE
    | ONE_STATE_REPLICA
    | {
        "share.coordinator.state.topic.num.partitions": 1,
        "group.streams.initial.rebalance.delay.ms": 0,
    }
)


def start_worker(caller: Caller, group: str, topic: Topic) -> Worker:
    """The first member of a share group that begins at offset 0."""
    # The first search for a coordinator creates the offsets topic.
    calls.find_coordinator(caller, group)
    start_at(caller, group, topic)
    worker = Worker(caller, group, "worker", topic)
    assert worker.beat()["error_code"] == 0
    return worker


def wait_for_start_offset(caller: Caller, group: str, offset: int) -> None:
    """A rejected record is finished only once its dead letter is written."""

    def is_reached() -> bool:
        return [it["start_offset"] for it in describe_offsets(caller, group)] == [offset]

    wait_until(is_reached, f"{group} to reach offset {offset}")


def start_streams_thread(caller: Caller, group: str, topic: Topic) -> Thread:
    """The only member of a Streams group, once it has its tasks."""
    calls.wait_for_coordinators(caller)
    thread = Thread(caller, group, "thread", [subtopology("0", [topic.name])])
    thread.beat()
    wait_until(lambda: thread.acknowledge() and thread.tasks["active_tasks"], "tasks", pause=0.05)
    thread.acknowledge()
    return thread
