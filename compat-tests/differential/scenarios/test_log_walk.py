"""A seeded random walk over topics, records, producers and offsets, at random versions."""

from harness import calls
from harness.calls import Topic
from harness.records import CODECS, HOUR, YESTERDAY, Batch, Record
from harness.storage_calls import HIGH_WATERMARK, deletion, start_offset
from harness.wire import Connection

from differential.ids import UNKNOWN_ID
from differential.walk import Walk

CONFIGS = [
    {},
    {},
    {"max.message.bytes": "3000"},
    {"compression.type": "lz4"},
    {"compression.type": "uncompressed"},
    {"message.timestamp.type": "LogAppendTime"},
    # The lag keeps Kafka's cleaner away while the walk runs.
    {"cleanup.policy": "compact", "min.compaction.lag.ms": str(1000 * HOUR)},
]


class LogWalk(Walk):
    """It remembers only enough of the oracle's replies to make most requests succeed."""

    APIS = "Produce Fetch ListOffsets OffsetForLeaderEpoch DeleteRecords OffsetCommit OffsetFetch"
    STEPS = 400

    def __init__(self, pair, seed):
        super().__init__(pair, seed)
        # Kafka fails a whole fetch by the zero id, so a topic yet to be made gets an unknown one.
        self.topics = {name: Topic(name, UNKNOWN_ID) for name in map(pair.name, "abc")}
        self.recompressed = set()
        self.ends = {}
        self.producers = [calls.init_producer(pair)["producer_id"] for _ in range(3)]
        self.sequences = {}
        self.sent = []

    def step(self):
        weights = {
            self.create: 5,
            self.delete: 1,
            self.grow: 2,
            self.describe: 3,
            self.produce: 35,
            self.resend: 8,
            self.fetch: 20,
            self.list_offsets: 15,
            self.find_epoch: 2,
            self.trim: 2,
            self.commit: 6,
            self.fetch_offsets: 5,
        }
        self.weighted(weights)(self.any_topic())

    def create(self, topic):
        configs = self.random.choice(CONFIGS)
        wanted = calls.new_topic(topic.name, self.random.choice([0, 1, 2, 2, 2]), configs)
        if self.call("CreateTopics", topics=[wanted])["topics"][0]["error_code"] == 0:
            made = calls.describe_topic(self.pair, topic.name)
            self.topics[topic.name] = Topic(topic.name, made["topic_id"])
            if "compression.type" in configs:
                self.recompressed.add(self.topics[topic.name])

    def delete(self, topic):
        named = {"topic_names": [topic.name], "topics": [{"name": topic.name}]}
        self.call("DeleteTopics", timeout_ms=30_000, **named)
        self.pair.wait_until(
            lambda connection: (
                not any(
                    name == topic.name
                    for name, _ in calls.committed(connection, self.pair.name("group"))
                )
            ),
            "the topic's offsets to go",
        )

    def grow(self, topic):
        wanted = {"name": topic.name, "count": self.random.randint(1, 3), "assignments": None}
        self.call("CreatePartitions", topics=[wanted], timeout_ms=30_000)

    def describe(self, _):
        self.call("Metadata", oldest=1, topics=None)

    def produce(self, topic):
        partition, producer = self.any_partition(), self.random.choice([-1, *self.producers])
        records = [self.any_record() for _ in range(self.random.randint(1, 6))]
        epoch = sequence = -1
        if producer >= 0:
            epoch, sequence = self.sequences.get((topic, partition, producer), (0, 0))
            odd = [(epoch + 1, 0), (epoch + 1, 1), (max(epoch - 1, 0), 0), (epoch, sequence + 1)]
            epoch, sequence = self.rarely(self.random.choice(odd), (epoch, sequence))
        codec, crc = self.random.choice(list(CODECS)), self.rarely(1, None)
        self.sent.append(
            (topic, Batch(records, codec, producer, epoch, sequence, crc=crc), partition)
        )
        self.send(*self.sent[-1])

    def resend(self, _):
        if self.sent:
            self.send(*self.random.choice(self.sent[-20:]))

    def send(self, topic, batch, partition):
        request = calls.produce_request(topic, batch, partition, acks=self.random.choice([1, -1]))
        reply = self.call("Produce", **request)
        if "outcome" in reply:
            return  # Kafka lists the versions below 3, and hangs up on them.
        (result,) = reply["responses"][0]["partition_responses"]
        if result["base_offset"] >= self.ends.get((topic, partition), 0):
            count = len(batch.records)
            self.ends[topic, partition] = result["base_offset"] + count
            following = batch.producer_epoch, batch.base_sequence + count
            self.sequences[topic, partition, batch.producer_id] = following

    def fetch(self, topic):
        partitions = self.random.sample(range(3), self.random.randint(1, 3))
        offsets = {p: self.random.randint(0, self.ends.get((topic, p), 0) + 1) for p in partitions}
        # Two compressors give two sizes, so only whole batches as sent can meet a limit alike.
        limits = [1, 1 << 20] if topic in self.recompressed else [1, 500, 5000, 1 << 20]
        wanted = calls.fetch_topic(topic, offsets, partition_max_bytes=self.random.choice(limits))
        self.call("Fetch", topics=[wanted], isolation_level=self.random.randint(0, 1))

    def list_offsets(self, topic):
        timestamp = self.random.choice([self.any_time(), self.random.randint(-6, -1)])
        partition = self.any_partition()
        if timestamp == calls.MAX_TIMESTAMP and self.greatest_is_deleted(topic, partition):
            timestamp = 0
        self.call("ListOffsets", **calls.list_offsets_request(topic, timestamp, partition))

    def greatest_is_deleted(self, topic, partition):
        """Kafka goes on naming such a record, and klamm does not."""
        with Connection(self.pair.brokers[0].port) as oracle:
            greatest = calls.list_offset(oracle, topic, calls.MAX_TIMESTAMP, partition)["offset"]
            return 0 <= greatest < start_offset(oracle, topic, partition)

    def find_epoch(self, topic):
        epochs = {
            "leader_epoch": self.one_of(-1, 0, 1),
            "current_leader_epoch": self.one_of(-1, 0, 1),
        }
        topics = [
            {"topic": topic.name, "partitions": [{"partition": self.any_partition()} | epochs]}
        ]
        self.call("OffsetForLeaderEpoch", replica_id=-1, topics=topics)

    def trim(self, topic):
        partition = self.any_partition()
        offset = self.random.randint(0, self.ends.get((topic, partition), 0) + 1)
        topics = [deletion(topic.name, {partition: self.rarely(HIGH_WATERMARK, offset)})]
        self.call("DeleteRecords", topics=topics, timeout_ms=30_000)

    def commit(self, topic):
        offsets = {self.any_partition(): self.random.randrange(1000)}
        self.call("OffsetCommit", **calls.commit_request(self.pair.name("group"), topic, offsets))

    def fetch_offsets(self, topic):
        wanted = self.random.choice([None, {topic: range(3)}])
        request = calls.offset_fetch_request(self.pair.name("group"), wanted)
        self.call("OffsetFetch", oldest=1 if wanted else 2, **request)

    def any_topic(self):
        return self.random.choice(list(self.topics.values()))

    def any_partition(self):
        return self.random.choice([0, 0, 0, 0, 1, 1, 2])

    def any_time(self):
        return YESTERDAY + self.random.randrange(1000)

    def any_record(self):
        value = self.random.randbytes(self.random.choice([0, 10, 100, 1000]))
        key = self.rarely(None, self.random.randbytes(4))
        headers = [(b"header", self.rarely(None, b"value"))] * self.random.randrange(3)
        return Record(self.rarely(None, value), key, self.any_time(), headers)


def test_log_walk(pair, seed):
    walk = LogWalk(pair, seed)
    for topic in list(walk.topics.values()):
        walk.create(topic)
    walk.run()
    assert walk.ends, "the walk stored nothing"
