"""Whether a scrape shows in latency. Kafka has no such page, so klamm is compared with itself."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from harness import calls
from harness.broker import Broker
from harness.ports import HOST
from harness.records import batch_of
from harness.wire import Connection

from benchmark.contender import Contender
from benchmark.rounds import Rounds, say
from benchmark.workloads import LONE, QUICK, Limit, Plan

PARTITIONS = 10_000
# The seconds between scrapes: none, as in grafana/prometheus.yml, and three times as many.
INTERVALS = [None, 15, 5]
RUN = Limit(15, 10**9)
QUICK_RUN = Limit(3, 10**9)
WARM_UP = Limit(2, 10**9)


def play_scrapes(rounds: Rounds, home: Path, plan: Plan) -> None:
    with Broker("klamm", home) as broker:
        contender, workload = Contender([broker]), LONE["latency"]
        _fill(broker)
        contender.run(workload, WARM_UP)
        for number in range(rounds.count):
            p99: dict[int | None, float] = {}
            seconds: list[float] = []
            first = number % len(INTERVALS)
            for interval in INTERVALS[first:] + INTERVALS[:first]:
                title = f"scraped every {interval} s" if interval else "not scraped"
                rounds.announce(number, title, "klamm")
                contender.settle()
                with _scraping(broker, interval, seconds):
                    result = contender.run(workload, QUICK_RUN if plan is QUICK else RUN)
                p99[interval] = result["p99_millis"]
            figures = {"p99, not scraped (ms)": p99[None]}
            for interval in INTERVALS[1:]:
                figures[f"p99, scraped every {interval} s (ms)"] = p99[interval]
                figures[f"p99, every {interval} s / not scraped"] = p99[interval] / p99[None]
            figures["One scrape (ms)"] = median(seconds) * 1000
            rounds.add_alone(f"Scrapes at {PARTITIONS:,} partitions", figures)


def _fill(broker: Broker) -> None:
    """Every partition has a record, which a group has yet to read."""
    with Connection(broker.port) as connection:
        calls.wait_for_coordinators(connection)
        topic = calls.create_topic(connection, "wide", PARTITIONS)
        calls.wait_until(
            lambda: calls.end_offset(connection, topic, PARTITIONS - 1) >= 0, "leaders"
        )
        request = calls.produce_request(topic, batch_of(b"unread"))
        (entry,) = request["topic_data"]
        entry["partition_data"] = [
            entry["partition_data"][0] | {"index": n} for n in range(PARTITIONS)
        ]
        connection.call("Produce", 12, **request)
        offsets = dict.fromkeys(range(PARTITIONS), 0)
        connection.call("OffsetCommit", 8, **calls.commit_request("behind", topic, offsets))
    lag = f'klamm_group_lag_records{{group="behind",topic="wide"}} {PARTITIONS}\n'
    page = _scrape(broker)
    assert lag.encode() in page, "the scrape does not measure every partition"
    series = sum(not line.startswith(b"#") for line in page.splitlines())
    say(f"A scrape has {series:,} series in {len(page) / 1e6:.1f} MB")


def _scrape(broker: Broker) -> bytes:
    connection = HTTPConnection(HOST, broker.http_port)
    try:
        connection.request("GET", "/metrics")
        return connection.getresponse().read()
    finally:
        connection.close()


@contextmanager
def _scraping(broker: Broker, interval: int | None, seconds: list[float]) -> Iterator[None]:
    """Notes in `seconds` how long each scrape took."""
    done = threading.Event()

    def repeat() -> None:
        pause = 1.0
        while interval and not done.wait(pause):
            start = time.monotonic()
            _scrape(broker)
            seconds.append(time.monotonic() - start)
            pause = interval

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
