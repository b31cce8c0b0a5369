"""The settings, the input and the expected output of `applications/streams/Sales.java`."""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from random import Random

from transactions.traffic import Outgoing, Stored, by_key

PARTITIONS = 3
MINUTE_MS = 60_000
SETTINGS = {
    "application.id": "sales",
    "num.stream.threads": 2,
    # Without a cache, each sale gives one new total.
    "statestore.cache.max.bytes": 0,
    "reconnect.backoff.max.ms": 200,
    "retry.backoff.max.ms": 200,
    # The application deletes what it has read from the repartition topic.
    "repartition.purge.interval.ms": 2000,
}
PROTOCOLS = {
    "streams": {"group.protocol": "streams"},
    "classic": {"session.timeout.ms": 6000, "heartbeat.interval.ms": 300},
}


class Shop:
    """Orders and their payments, either of which may come long before the other.

    All fall into the same four minutes, so each window's total is built up across every kill.
    """

    def __init__(self, random: Random):
        self.random = random
        self.ids = itertools.count()
        self.first_minute = int(time.time() * 1000) // MINUTE_MS - 10
        self.held_back: list[Outgoing] = []
        self.sales: dict[str, list[int]] = defaultdict(list)

    def more(self) -> Iterator[Outgoing]:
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


def restored(lines: list[str]) -> Counter[str]:
    """How many records each store has read from its changelog."""
    counts: Counter[str] = Counter()
    for _, store, records in map(str.split, lines):
        counts[store] += int(records)
    return counts


def assert_exact_totals(committed: list[Stored], shop: Shop) -> None:
    updates = by_key(committed)
    assert updates.keys() == shop.sales.keys()
    for key, values in updates.items():
        counts, sums = zip(*(map(int, each.split()) for each in values), strict=True)
        assert counts == tuple(range(1, len(shop.sales[key]) + 1)), key
        assert sums[-1] == sum(shop.sales[key]), key
