"""Kafka Streams with exactly_once_v2 joins, repartitions and adds up, while it and brokers die."""

import itertools
import shutil
import time
from collections import Counter, defaultdict

from harness.broker import write_properties

from transactions import views
from transactions.ordeal import Ordeal
from transactions.traffic import Feed, Outgoing, Reader, by_key, read_all

PARTITIONS = 3
MINUTE_MS = 60_000
STORES = {"paid-this-join-store", "paid-other-join-store", "sums"}
SETTINGS = {
    "application.id": "sales",
    "num.stream.threads": 2,
    # Without a cache, each sale gives one new total.
    "statestore.cache.max.bytes": 0,
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 300,
    "reconnect.backoff.max.ms": 200,
    "retry.backoff.max.ms": 200,
    # The application deletes what it has read from the repartition topic.
    "repartition.purge.interval.ms": 2000,
}


class Shop:
    """Orders and their payments, either of which may come long before the other.

    All fall into the same four minutes, so each window's total is built up across every kill.
    """

    def __init__(self, random):
        self.random = random
        self.ids = itertools.count()
        self.first_minute = int(time.time() * 1000) // MINUTE_MS - 10
        self.held_back = []
        self.sales = defaultdict(list)

    def more(self):
        for id in itertools.islice(self.ids, 6):
            customer, cents = f"customer-{self.random.randrange(30)}", self.random.randrange(10_000)
            minute = self.first_minute + self.random.randrange(4)
            self.sales[f"{customer} {minute}"].append(cents)
            timestamp = minute * MINUTE_MS + self.random.randrange(MINUTE_MS)
            halves = [
                Outgoing("orders", str(id), customer, timestamp),
                Outgoing("payments", str(id), str(cents), timestamp),
            ]
            self.random.shuffle(halves)
            if self.random.random() < 0.1:
                self.held_back.append(halves.pop())
            yield from halves


def restored(lines):
    """How many records each store has read from its changelog."""
    counts = Counter()
    for _, store, records in map(str.split, lines):
        counts[store] += int(records)
    return counts


def test_exact_totals_under_kills(cluster, new_app, random, tmp_path):
    views.create_topics(cluster, PARTITIONS, "orders", "payments", "totals")
    state = tmp_path / "state"
    settings = SETTINGS | {"bootstrap.servers": cluster.address, "state.dir": state}
    app = new_app("sales", "streams", write_properties(tmp_path / "sales.properties", settings))
    app.start()
    shop = Shop(random)
    at_the_wipe = {}

    def wipe():
        assert any(state.glob("sales/*/sums"))
        shutil.rmtree(state)
        at_the_wipe.update(lines=len(app.lines()), totals=len(by_key(list(reader.records))))

    with Feed(cluster, shop.more) as feed, Reader(cluster, "totals", PARTITIONS) as reader:
        ordeal = Ordeal(cluster, random, [app], "sales", "totals", feed, reader)
        ordeal.run_a_while()
        ordeal.kill_broker("transaction coordinator", stays_down=True)
        ordeal.kill_app(app, "sales")
        ordeal.kill_broker("group coordinator", stays_down=True)
        ordeal.kill_broker("partition leader", stays_down=False)
        ordeal.kill_broker("all", stays_down=False)
        # The transactional ids go with the directory, so only a timeout ends what is open.
        ordeal.kill_app(app, "sales", meanwhile=wipe)
        ordeal.kill_broker("quorum leader", stays_down=True)
        ordeal.kill_broker("transaction coordinator", stays_down=False)
        feed.finish(lambda: shop.held_back)
        count = sum(map(len, shop.sales.values()))
        committed = ordeal.finish(count, "orders", "payments")

    updates = by_key(committed)
    assert updates.keys() == shop.sales.keys()
    for key, values in updates.items():
        counts, sums = zip(*(map(int, each.split()) for each in values), strict=True)
        assert counts == tuple(range(1, len(shop.sales[key]) + 1)), key
        assert sums[-1] == sum(shop.sales[key]), key

    aborted = len(read_all(cluster, "totals", PARTITIONS, committed=False)) - count
    assert aborted > 0
    assert "sales-by-customer-repartition" in views.topic_names(cluster)
    after_the_wipe = restored(app.lines()[at_the_wipe["lines"] :])
    assert (+after_the_wipe).keys() == STORES
    assert after_the_wipe["sums"] >= at_the_wipe["totals"] > 0
    print(f"{count} sales in {len(updates)} totals, and {aborted} aborted updates")
    print(f"restored after the wipe: {dict(after_the_wipe)}")
