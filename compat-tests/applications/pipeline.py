"""The consume-transform-produce pipeline of confluent-kafka. `./app` says what it does."""

import itertools
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)

ABORT_EVERY = 4
# librdkafka can wait for good for a group's coordinator that a Metadata reply once left out, and
# then sends nothing and ignores the call's timeout:
# https://github.com/confluentinc/librdkafka/issues/5511
STUCK_AFTER_SECONDS = 10
COORDINATOR_MOVES = (
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
)


class Pipeline:
    def __init__(self, address: str, source: str, sink: str, tally: str, group: str, id: str):
        self.source, self.sink, self.tally = source, sink, tally
        common = {
            "bootstrap.servers": address,
            "reconnect.backoff.max.ms": 200,
            "retry.backoff.max.ms": 200,
            "log_level": 4,
        }
        self.producing = common | {"transactional.id": id}
        # Destroying one that is stuck would block.
        self.producers: list[Producer] = []
        self.threads = ThreadPoolExecutor(max_workers=100)
        # Before the offsets are fetched, which wait for what an earlier process has left open.
        self.start_producer()
        membership = {"group.id": group, "session.timeout.ms": 6000, "heartbeat.interval.ms": 300}
        reading = {
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "fetch.error.backoff.ms": 50,
            "fetch.wait.max.ms": 100,
        }
        self.consumer = Consumer(common | membership | reading)
        self.batch: list[Message] = []
        # The next owner reads these records again, from the committed offsets.
        self.consumer.subscribe([source], on_revoke=lambda *_: self.batch.clear())

    def start_producer(self) -> None:
        """This aborts the transaction of the one before."""
        self.producer = Producer(self.producing)
        self.producers.append(self.producer)
        retry(self.producer.init_transactions)

    def run(self) -> None:
        for number in itertools.count(1):
            self.fill_batch()
            self.producer.begin_transaction()
            commits = number % ABORT_EVERY != 0
            try:
                self.write(poisoned=not commits)
                if commits:
                    retry(self.producer.commit_transaction)
            except TimeoutError:
                print("the producer is stuck", file=sys.stderr)
                self.start_producer()
                self.rewind()
                continue
            except KafkaException as error:
                print(error, file=sys.stderr)
                if not error.args[0].txn_requires_abort():
                    raise
                commits = False
            if not commits:
                retry(self.producer.abort_transaction)
                self.rewind()
            print("committed" if commits else "aborted", flush=True)

    def fill_batch(self) -> None:
        self.batch.clear()
        while len(self.batch) < 500:
            record = self.consumer.poll(0 if self.batch else 0.1)
            if record is None and self.batch:
                return
            if record is None:
                continue
            if (error := record.error()) is None:
                self.batch.append(record)
            elif error.fatal():
                raise KafkaException(error)
            else:
                print(error, file=sys.stderr)

    def write(self, poisoned: bool) -> None:
        for record in self.batch:
            self.producer.produce(self.sink, b"%d" % (2 * int(record.value() or b"")), record.key())
        self.producer.produce(self.tally, b"%d" % len(self.batch))
        if poisoned:
            self.producer.produce(self.sink, b"poison", self.batch[0].key())
        last = {each.partition() or 0: each.offset() or 0 for each in self.batch}
        positions = [TopicPartition(self.source, index, at + 1) for index, at in last.items()]
        member = self.consumer.consumer_group_metadata()
        send_offsets = partial(self.producer.send_offsets_to_transaction, positions, member)
        self.threads.submit(retry, send_offsets).result(STUCK_AFTER_SECONDS)
        # An abort would drop what is still queued.
        self.producer.flush()

    def rewind(self) -> None:
        for partition in self.committed():
            if partition.offset < 0:
                partition.offset = OFFSET_BEGINNING
            self.consumer.seek(partition)

    def committed(self) -> list[TopicPartition]:
        """librdkafka leaves it to its caller to ask again while the group's coordinator moves."""
        while True:
            try:
                return self.consumer.committed(self.consumer.assignment())
            except KafkaException as error:
                if error.args[0].code() not in COORDINATOR_MOVES:
                    raise
                print(error, file=sys.stderr)
                time.sleep(0.1)


def retry(call: Callable[[], object]) -> None:
    """Repeats a call for as long as librdkafka says that it may."""
    while True:
        try:
            call()
            return
        except KafkaException as error:
            if not error.args[0].retriable():
                raise
            print(error, file=sys.stderr)


if __name__ == "__main__":
    Pipeline(*sys.argv[1:]).run()
