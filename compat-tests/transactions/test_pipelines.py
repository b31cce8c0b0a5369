"""Two processes consume, transform and produce in transactions, while they and brokers die."""

import itertools
from collections import defaultdict

import pytest

from transactions import views
from transactions.ordeal import Ordeal
from transactions.traffic import Feed, Outgoing, Reader, by_key, read_all

PARTITIONS = 6


class Numbers:
    """Counts up over many keys, and knows what the sink must hold."""

    def __init__(self, random):
        self.random = random
        self.counter = itertools.count()
        self.doubled = defaultdict(list)

    def more(self):
        for number in itertools.islice(self.counter, 20):
            key = f"account-{self.random.randrange(100)}"
            self.doubled[key].append(str(2 * number))
            yield Outgoing("source", key, str(number))


@pytest.mark.parametrize("client", ["confluent-kafka", "franz-go"])
def test_exact_totals_under_kills(cluster, new_app, random, client):
    views.create_topics(cluster, PARTITIONS, "source", "sink", "tally")
    arguments = client, cluster.address, "source", "sink", "tally", "doublers"
    apps = first, second = [new_app(id, *arguments, id).start() for id in ("first", "second")]
    numbers = Numbers(random)

    with Feed(cluster, numbers.more) as feed, Reader(cluster, "sink", PARTITIONS) as reader:
        ordeal = Ordeal(cluster, random, apps, "doublers", "sink", feed, reader)
        ordeal.run_a_while()
        ordeal.kill_broker("transaction coordinator", stays_down=True)
        ordeal.kill_app(first, "first")
        ordeal.kill_broker("group coordinator", stays_down=True)
        ordeal.kill_broker("partition leader", stays_down=False)
        ordeal.kill_app(second, "second")
        ordeal.kill_broker("all", stays_down=False)
        ordeal.kill_broker("quorum leader", stays_down=True)
        ordeal.kill_broker("transaction coordinator", stays_down=False)
        ordeal.kill_app(first, "first")
        feed.finish()
        count = sum(map(len, numbers.doubled.values()))
        committed = ordeal.finish(count, "source")

    assert by_key(committed) == numbers.doubled
    assert sum(int(each.value) for each in read_all(cluster, "tally", PARTITIONS)) == count

    aborted = set(read_all(cluster, "sink", PARTITIONS, committed=False)) - set(committed)
    poisoned = [each for each in aborted if each.value == "poison"]
    assert 0 < len(poisoned) < len(aborted)
    assert all({"committed", "aborted"} == set(app.lines()) for app in apps)
    outcomes = first.lines() + second.lines()
    print(f"{count} records in {outcomes.count('committed')} transactions")
    print(f"{len(aborted)} records in {outcomes.count('aborted')} aborted transactions")
