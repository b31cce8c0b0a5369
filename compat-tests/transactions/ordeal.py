"""Kills brokers and the processes of an application in the middle of its transactions."""

import time
from collections.abc import Callable, Sequence
from random import Random
from typing import Literal

from applications.process import App
from harness import calls
from harness.cluster import Cluster, Node, wait_for

from transactions import views
from transactions.traffic import Background, Reader, Stored, read_all

PATIENCE_SECONDS = 120

Role = Literal[
    "transaction coordinator", "group coordinator", "partition leader", "quorum leader", "all"
]


class Ordeal:
    """An application in `group` writes to `sink`, which `reader` follows with read_committed.

    Every kill comes after records were committed, and returns only once more have been, in every
    partition. Anything else that ends a process of the application fails the test.
    """

    def __init__(
        self,
        cluster: Cluster,
        random: Random,
        apps: Sequence[App],
        group: str,
        sink: str,
        feed: Background,
        reader: Reader,
    ):
        self.cluster, self.random, self.apps = cluster, random, apps
        self.group, self.sink, self.feed, self.reader = group, sink, feed, reader
        # How many committed records had been read at each kill.
        self.kills: list[int] = []
        self._began = time.monotonic()

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        def holds() -> object:
            for app in self.apps:
                app.assert_has_not_died()
            assert self.feed.errors == self.reader.errors == []
            return condition()

        try:
            calls.wait_until(holds, what, PATIENCE_SECONDS, pause=0.05)
        except TimeoutError as error:
            error.add_note(f"{len(self.reader.records)} read, up to {self.reader.last_offsets}")
            error.add_note(f"stable up to {views.stable_offsets(self.cluster, self.sink)}")
            error.add_note(f"written up to {views.end_offsets(self.cluster, self.sink)}")
            error.add_note(f"open: {views.open_transactions(self.cluster, self.sink)}")
            raise

    def run_a_while(self) -> None:
        """Returns once each partition has a committed record beyond all that it holds now."""
        ends = views.end_offsets(self.cluster, self.sink)
        self.wait_until(
            lambda: all(map(int.__ge__, self.reader.last_offsets, ends)), f"commits beyond {ends}"
        )

    def kill_broker(self, role: Role, stays_down: bool) -> None:
        """With `stays_down`, the application has to go on before the broker comes back."""
        self._wait_until_replicated()
        victims = self._nodes_in(role)
        self._wait_for_a_transaction()
        for node in victims:
            node.pause()
        for node in victims:
            node.kill()
        self._note_kill(f"{victims}: {role}")
        if stays_down:
            self.run_a_while()
        self.cluster.start()
        self.run_a_while()

    def kill_app(
        self, app: App, id_prefix: str, meanwhile: Callable[[], None] = lambda: None
    ) -> None:
        """Leaves a transaction of that process open, with records in the sink."""

        def caught_in_a_transaction() -> bool:
            app.pause()
            # The second look is for an EndTxn that was on its way.
            for pause in (0, 0.2):
                time.sleep(pause)
                ids = views.open_transactions(self.cluster, self.sink)
                if not any(each.startswith(id_prefix) for each in ids):
                    app.resume()
                    time.sleep(self.random.uniform(0, 0.05))
                    return False
            return True

        self.wait_until(caught_in_a_transaction, f"an open transaction of {app}")
        app.kill()
        self._note_kill(str(app))
        meanwhile()
        app.start()
        self.run_a_while()

    def finish(self, count: int, *sources: str) -> list[Stored]:
        """Waits for `count` records, stops the application, and returns all that is committed."""
        ends = views.ends_of(self.cluster, *sources).items()
        self.wait_until(
            lambda: ends <= views.committed_offsets(self.cluster, self.group).items(),
            f"the group to commit {ends}",
        )
        self.wait_until(lambda: len(self.reader.records) >= count, f"{count} records")
        for app in self.apps:
            app.stop()
        self.wait_until(
            lambda: (
                views.stable_offsets(self.cluster, self.sink)
                == views.end_offsets(self.cluster, self.sink)
            ),
            "the end of every transaction",
        )
        committed = read_all(self.cluster, self.sink, len(self.reader.last_offsets))
        assert len(committed) == count
        assert sorted(self.reader.records) == committed, "a reader was shown something else"
        steps = [0, *self.kills, count]
        assert steps == sorted(set(steps)), "a kill came while nothing was flowing"
        return committed

    def _nodes_in(self, role: Role) -> list[Node]:
        match role:
            case "transaction coordinator":
                return [self._wait_for_a_transaction()]
            case "group coordinator":
                return [views.group_coordinator(self.cluster, self.group)]
            case "partition leader":
                return [self.cluster.leader(self.sink)]
            case "quorum leader":
                return [self.cluster.raft_leader()]
            case "all":
                return self.cluster.brokers

    def _wait_for_a_transaction(self) -> Node:
        """Returns its coordinator."""
        found = wait_for(
            lambda: views.open_transactions(self.cluster, self.sink),
            "an open transaction",
            PATIENCE_SECONDS,
        )
        return self.random.choice(list(found.values()))

    def _wait_until_replicated(self) -> None:
        for topic in views.topic_names(self.cluster):
            self.cluster.wait_for_isr(topic)

    def _note_kill(self, whom: str) -> None:
        self.kills.append(len(self.reader.records))
        seconds = time.monotonic() - self._began
        print(f"{time.strftime('%X')} ({seconds:.0f} s, {self.kills[-1]} records): killed {whom}")
