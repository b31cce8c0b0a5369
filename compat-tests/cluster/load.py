"""An application on a cluster: Java and librdkafka producers, and a group with a member of each."""

from random import Random

from clients.admin import unique
from clients.catalog import CONFLUENT, JAVA
from clients.group import Group
from durability.clients import PARTITIONS, Client, Committer, Traffic, Writer, parse_value
from durability.history import Placed, summary
from durability.workload import Workload
from harness import calls
from harness.cluster import Cluster

from cluster.java_writer import JavaWriter
from cluster.replicated import create

# Light enough that three nodes and the clients fit on two cores.
SMALL = Traffic(range(1, 6), range(0, 300), 0.005)
# Members share a journal, into which a record must fit in one write of 8 KiB, in hexadecimal.
BULK = Traffic(range(20, 40), range(1_000, 3_500), 0.05)
MEMBER_SETTINGS = {
    JAVA: ["retry.backoff.max.ms=200"],
    CONFLUENT: ["retry.backoff.max.ms=200", "fetch.error.backoff.ms=50", "log_level=2"],
}
EVERY_MEMBER = ["auto.commit.interval.ms=200", "reconnect.backoff.max.ms=200"]


class Load(Workload):
    """Fails at the first error that a client shows its caller. Records go to a new topic."""

    def __init__(self, cluster: Cluster, random: Random, configs: dict[str, str] | None = None):
        self.topic = unique("load")
        self._cluster, self._configs = cluster, configs
        self.group = Group(cluster, self.topic, PARTITIONS, cluster.home)
        super().__init__(cluster, self.topic, random)

    def __exit__(self, *_: object) -> None:
        self.group.close()
        super().__exit__()

    def run_a_while(self) -> None:
        """Returns once new records of each producer have reached the group by every partition."""
        start = len(self.history.acked)
        firsts = {
            (writer.name, partition): sequence
            for writer in self._writers
            for partition, sequence in enumerate(list(writer.sequences))
        }
        commits = self._committer.successes

        def has_progressed() -> bool:
            self._assert_no_errors()
            read = self.group.last_offsets()
            arrived = {
                (value.producer, partition)
                for partition, offset, value in self.history.acked[start:]
                if value.sequence >= firsts[value.producer, partition]
                and offset <= read.get(partition, -1)
            }
            return arrived == firsts.keys() and self._committer.successes > commits + 1

        try:
            calls.wait_until(has_progressed, "progress in every partition", 90, pause=0.05)
        except TimeoutError as error:
            error.add_note(f"the group is at {self.group.last_offsets()}")
            error.add_note(f"acked up to { ({p: offset for p, offset, _ in self.history.acked}) }")
            error.add_note(f"{self._committer.successes - commits} commits")
            error.add_note(f"{self._cluster.partitions(self.topic)}")
            raise

    def wait_until_replicated(self) -> None:
        self._cluster.wait_for_isr(self.topic)
        self._cluster.wait_for_isr(calls.OFFSETS_TOPIC)

    def finish_and_check(self) -> None:
        """Every record is stored once and in order, and the group has read it once and in order."""
        self.run_a_while()
        self.finish()
        records = self.group.wait_for_records(len(self.history.sent))
        self.group.assert_running()
        for partition in range(PARTITIONS):
            offsets = [each.offset for each in records if each.partition == partition]
            assert offsets == list(range(len(offsets))), f"the group's offsets in {partition}"
        self.history.consumed = [
            Placed(each.partition, each.offset, parse_value(each.value or b"")) for each in records
        ]
        anomalies = self.anomalies()
        assert not anomalies, summary(anomalies)

    def _make_clients(self) -> list[Client]:
        shared = self._cluster, self.topic, self.history
        self._committer = Committer(*shared)
        kinds = [(JavaWriter, SMALL), (Writer, SMALL), (Writer, BULK)]
        writers = [kind(*shared, traffic, self._random.getrandbits(32)) for kind, traffic in kinds]
        return [*writers, self._committer]

    def _prepare(self) -> None:
        entry = calls.new_topic(self.topic, PARTITIONS, self._configs, replication_factor=3)
        create(self._cluster, entry)
        for partition in range(PARTITIONS):
            self._cluster.leader(self.topic, partition)
        try:
            for client, settings in MEMBER_SETTINGS.items():
                self.group.join(client.name, client, "eager", *EVERY_MEMBER, *settings)
            self.group.settle()
        except BaseException:
            self.group.close()
            raise

    def _assert_no_errors(self) -> None:
        super()._assert_no_errors()
        self.group.assert_running()
