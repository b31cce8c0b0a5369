"""Three Kafka brokers under load move to three of klamm, with kills on both sides."""

import itertools
import time
from contextlib import ExitStack

import pytest
from clients.admin import wait_until
from clients.catalog import CONFLUENT, JAVA
from cluster.replicated import create
from confluent_kafka import KafkaException, Producer
from harness import calls
from harness.broker import write_properties
from transactions import views
from transactions.sales import PARTITIONS, PROTOCOLS, SETTINGS, Shop, assert_exact_totals, restored
from transactions.traffic import EAGER_TO_RECONNECT, Background, Feed, Reader, read_all

from mirror.mirror import Mirror, batches

pytestmark = pytest.mark.klamm_only

CODECS = "gzip", "snappy", "lz4", "zstd"
TABLE = {"cleanup.policy": "compact", "segment.ms": "500", "min.cleanable.dirty.ratio": "0.01"}
SOURCE_SETTINGS = {
    "min.insync.replicas": 2,
    "log.cleaner.backoff.ms": 200,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
}


class Ledger(Background):
    """Writes compressed transactions to `ledger` and `table`, and aborts every third."""

    def __init__(self, service, codec):
        super().__init__()
        self._settings = {"bootstrap.servers": service.address, "transactional.id": codec}
        self._settings |= EAGER_TO_RECONNECT | {"compression.type": codec}
        self._settings |= {"transaction.timeout.ms": 15_000}
        self._producer, self._numbers = None, itertools.count()
        self.committed = 0

    def step(self):
        try:
            if self._producer is None:
                self._producer = Producer(self._settings)
                self._producer.init_transactions(30)
            self._transact(self._producer, next(self._numbers))
        except KafkaException:
            # A kill may leave the producer in any state, so a new one takes over its id.
            self._producer = None
        time.sleep(0.1)

    def _transact(self, producer, number):
        producer.begin_transaction()
        for part in range(20):
            producer.produce("ledger", f"{number} {part} " * 20, str(part))
            producer.produce("table", None if part == number % 20 else str(number), str(part))
        producer.flush(30)
        if number % 3 == 0:
            producer.abort_transaction(30)
        else:
            producer.commit_transaction(30)
            self.committed += 1


def state_of(service):
    return {(it.partition, it.key): it for it in read_all(service, "table", PARTITIONS)}


def live(table):
    return {key: record for key, record in table.items() if record.value}


def all_batches(cluster, topic):
    found = []
    for index in range(PARTITIONS):
        with cluster.leader(topic, index).connect() as connection:
            found.append(batches(connection, topic, index))
    return found


@pytest.mark.parametrize("release", ["", pytest.param("3.9.1", marks=pytest.mark.full_only)])
def test_records_groups_and_a_streams_application_move(
    new_cluster, new_app, random, tmp_path, release
):
    kafka, klamm = new_cluster("kafka", SOURCE_SETTINGS), new_cluster("klamm")
    for node in kafka.brokers:
        node.env["KAFKA_RELEASE"] = release
    kafka.start()
    klamm.start()
    assert f"Kafka version: {release or '4.4'}" in kafka[1].output()
    views.create_topics(kafka, PARTITIONS, "orders", "payments", "totals", "ledger")
    create(kafka, calls.new_topic("table", PARTITIONS, TABLE, replication_factor=3))

    def start_streams(name, service):
        own = {"bootstrap.servers": service.address, "state.dir": tmp_path / name}
        settings = SETTINGS | PROTOCOLS["classic"] | own
        return new_app(
            name, "streams", write_properties(tmp_path / f"{name}.props", settings)
        ).start()

    shop, mirror = Shop(random), Mirror(klamm, kafka)
    app = start_streams("before", kafka)
    ledgers = [Ledger(kafka, codec) for codec in CODECS]

    def make_progress(reader):
        """Waits until every writer has got further, and the mirror has followed."""
        totals, commits = len(reader.records), [it.committed for it in ledgers]
        wait_until(lambda: app.assert_has_not_died() or len(reader.records) > totals, "totals")
        for ledger, before in zip(ledgers, commits, strict=True):
            wait_until(lambda it=ledger, n=before: it.committed > n, "a transaction")

    def has_joined():
        app.assert_has_not_died()
        with kafka.connect() as connection:
            return not calls.is_gone(connection, "sales-by-customer-repartition")

    # Starting its JVM beside Kafka's three can take half a minute, which is no lack of progress.
    wait_until(has_joined, "the application has created its topics")
    # Under full load, JVMs that are still cold would fall ever further behind.
    with Feed(kafka, shop.more) as first_sales:
        wait_until(lambda: len(shop.sales) >= 10, "there are some sales")
        first_sales.finish()
    with ExitStack() as running:
        reader = running.enter_context(Reader(kafka, "totals", PARTITIONS))
        wait_until(lambda: app.assert_has_not_died() or reader.records, "the first totals")
        feed = running.enter_context(Feed(kafka, shop.more))
        for ledger in ledgers:
            running.enter_context(ledger)
        make_progress(reader)
        read_before = {it: it.consume(kafka, "orders", it.name, 100) for it in (JAVA, CONFLUENT)}
        mirror.start()
        # Broker 1 follows the source's metadata, and each broker leads some partitions.
        for victims in [klamm[1]], [random.choice(kafka.brokers), klamm[2]], klamm.brokers:
            for node in victims:
                node.kill()
            make_progress(reader)
            klamm.start()
            kafka.start()
            mirror.catch_up()
        for client, records in read_before.items():
            records += client.consume(kafka, "orders", client.name, 50)
        # The application stops with input left over, and with orders whose payments are to come.
        app.stop()
        time.sleep(0.5)
        feed.finish()
    assert [it.errors for it in ledgers] == [[]] * len(ledgers)

    mirror.catch_up()
    print(mirror.run("check"))
    klamm[3].kill()
    mirror.run("promote")
    klamm.start()

    for topic in "orders", "payments", "totals", "ledger":
        assert all_batches(klamm, topic) == all_batches(kafka, topic)
        for committed in True, False:
            ours, theirs = (read_all(it, topic, PARTITIONS, committed) for it in (klamm, kafka))
            assert ours == theirs != []
    stored = itertools.chain(*all_batches(klamm, "ledger"))
    assert {each["attributes"] & 7 for each in stored} >= {1, 2, 3, 4}
    assert live(state_of(klamm)) == live(state_of(kafka)) != {}
    offsets = sum(views.end_offsets(kafka, "table"))
    assert len(read_all(kafka, "table", PARTITIONS, committed=False)) < offsets / 2

    app = start_streams("after", klamm)
    with Feed(klamm, shop.more) as feed, Reader(klamm, "totals", PARTITIONS) as reader:
        time.sleep(1)
        feed.finish(lambda: shop.held_back)
        sales = sum(map(len, shop.sales.values()))
        wait_until(lambda: app.assert_has_not_died() or len(reader.records) >= sales, "all totals")
    app.stop()
    assert_exact_totals(read_all(klamm, "totals", PARTITIONS), shop)
    assert restored(app.lines())["sums"] > 0

    orders = [(it.partition, it.offset) for it in read_all(klamm, "orders", PARTITIONS)]
    for client, before in read_before.items():
        after = client.consume(klamm, "orders", client.name, len(orders) - len(before))
        assert sorted((it.partition, it.offset) for it in before + after) == orders
