"""Clients get the same from both tiers, and across the boundary between them."""

import pytest
from confluent_kafka import Producer
from harness import calls, share
from harness.calls import MAX_TIMESTAMP, create_served_topic, wait_until
from harness.codes import REQUEST_TIMED_OUT
from harness.records import YESTERDAY, Record, read_batches, read_records
from harness.storage_calls import delete_records, start_offset
from harness.transactions import Transactor, wait_for_transaction_coordinators
from harness.wire import Connection
from monitoring.metrics import Scrape

from tiering.seaweed import credentials
from tiering.tiers import (
    COLD,
    TIERED,
    configure,
    consume,
    keep_local,
    local_start,
    numbered,
    uploaded_end,
    values,
    wait_until_cold,
    write,
)

RESTFUL = {"remote.log.upload.interval.ms": 300_000}


def make_cold(caller, topic, partitions=1):
    """Uploads all at once what the topic has, so that it is in few segments."""
    configure(caller, topic, COLD)
    wait_until_cold(caller, topic, partitions)


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_librdkafka_reads_across_both_tiers(broker, caller, random, codec):
    topic = create_served_topic(caller, "a", 5, COLD)
    producer = Producer({"bootstrap.servers": broker.address, "compression.type": codec})
    sent = [[] for _ in range(5)]
    for is_cold in True, True, False:
        for _ in range(300):
            index, size = random.randrange(5), random.choice([0, 1, 100, 5000, 200_000])
            sent[index].append(random.randbytes(size))
            producer.produce("a", sent[index][-1], partition=index)
        assert producer.flush(60) == 0
        if is_cold:
            wait_until_cold(caller, topic, 5)
        if sum(map(len, sent)) == 600:
            keep_local(caller, topic)
    assert 0 < local_start(caller, topic) < len(sent[0])
    assert consume(broker.address, "a", 5) == sent


def test_a_backlog_takes_few_requests_and_they_run_side_by_side(on_s3, proxy, random):
    broker = on_s3(RESTFUL)
    sent = [random.randbytes(900_000) for _ in range(75)]
    with Connection(broker.port) as caller:
        topic = create_served_topic(caller, "a")
        write(caller, topic, sent, per_batch=1)
        make_cold(caller, topic)
    assert proxy.requests["PUT"] == 5
    proxy.delay, proxy.most_in_flight = 0.2, 0
    assert consume(broker.address, "a") == [sent]
    assert proxy.requests["GET"] <= 11 and proxy.most_in_flight >= 4


def test_more_readers_than_blocks_do_not_evict_each_other(on_s3, proxy, random):
    broker = on_s3(RESTFUL | {"remote.log.cache.bytes": 16 << 20})
    sent = [[random.randbytes(500_000) for _ in range(70)] for _ in range(4)]
    with Connection(broker.port) as caller:
        topic = create_served_topic(caller, "a", 4)
        for index in range(4):
            write(caller, topic, sent[index], index, per_batch=1)
        make_cold(caller, topic, 4)
    assert consume(broker.address, "a", 4) == sent
    assert Scrape([broker]).total("klamm_remote_downloaded_bytes_total") < 2 * 140_000_000


def test_a_batch_that_is_larger_than_the_cache(on_s3, random):
    broker = on_s3({"remote.log.cache.bytes": 16 << 20, "message.max.bytes": 50 << 20})
    sent = [b"small", random.randbytes(35 << 20), b"small"]
    with Connection(broker.port) as caller:
        topic = create_served_topic(caller, "a", 1, COLD)
        write(caller, topic, sent, per_batch=1)
        wait_until_cold(caller, topic)
    assert consume(broker.address, "a") == [sent]


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_transaction_with_its_records_in_one_tier_and_its_marker_in_the_other(
    broker, caller, is_committed
):
    wait_for_transaction_coordinators(caller)
    topic = create_served_topic(caller, "a", 1, COLD)
    early, late = (Transactor(caller, name).start() for name in ("early", "late"))
    early.write(topic, b"early")
    write(caller, topic, [b"plain"])
    boundary = late.write(topic, b"late")
    early.write(topic, b"early too")
    assert uploaded_end(caller, topic) == 0
    early.finish(is_committed)
    # The second transaction is open, and holds the uploads back.
    wait_until(lambda: local_start(caller, topic) == boundary, "the upload")
    keep_local(caller, topic)
    late.finish(not is_committed)
    early.write(topic, b"next")
    early.finish(True)

    expected = [b"early", b"plain", b"early too"] if is_committed else [b"plain", b"late"]
    assert local_start(caller, topic) == boundary
    assert consume(broker.address, "a") == [[*expected, b"next"]]
    make_cold(caller, topic)
    assert consume(broker.address, "a") == [[*expected, b"next"]]


def test_every_time_is_found_on_both_sides_of_the_boundary(caller, random):
    topic = create_served_topic(caller, "a", 1, COLD)
    times = [YESTERDAY + 10 * number + random.randrange(40) for number in range(90)]
    records = [Record(b"x" * 20_000, timestamp=time) for time in times]
    for first in 0, 30:
        write(caller, topic, records[first : first + 30], per_batch=4)
        wait_until_cold(caller, topic)
    keep_local(caller, topic)
    write(caller, topic, records[60:], per_batch=4)

    def check(start):
        for target in [0, *times, *(time + 1 for time in times)]:
            later = [(at, time) for at, time in enumerate(times) if time >= target and at >= start]
            found = calls.list_offset(caller, topic, target)
            assert (found["offset"], found["timestamp"]) == (later[0] if later else (-1, -1))

    assert local_start(caller, topic) == 60
    check(0)
    assert delete_records(caller, topic, 33)["low_watermark"] == 33
    check(33)


def test_the_greatest_time_may_be_in_the_bucket(caller):
    topic = create_served_topic(caller, "a", 1, COLD)
    write(caller, topic, [Record(timestamp=YESTERDAY + time) for time in (9, 5, 7, 7, 1)])
    wait_until_cold(caller, topic)
    keep_local(caller, topic)
    write(caller, topic, [Record(timestamp=YESTERDAY + time) for time in (7, 2)])
    for start, expected in (0, 0), (1, 2), (3, 3), (4, 5), (6, 6):
        delete_records(caller, topic, start)
        assert start_offset(caller, topic) == start
        assert calls.list_offset(caller, topic, MAX_TIMESTAMP)["offset"] == expected


def test_one_fetch_serves_many_cold_partitions_within_its_limit(on_s3):
    with Connection(on_s3(RESTFUL).port) as caller:
        topic = create_served_topic(caller, "a", 8)
        for index in range(8):
            write(caller, topic, numbered(5, size=1000), index, per_batch=1)
        make_cold(caller, topic, 8)

        def sizes(max_bytes):
            wanted = [calls.fetch_topic(topic, dict.fromkeys(range(8), 0))]
            reply = caller.call("Fetch", 12, topics=wanted, max_bytes=max_bytes)
            return [len(each["records"]) for each in reply["responses"][0]["partitions"]]

        wait_until(lambda: all(sizes(1 << 20)), "records of every partition")
        whole = sizes(1 << 20)[0]
        assert sizes(12_000) == [whole, whole, whole // 5, 0, 0, 0, 0, 0]
        assert sizes(1) == [whole // 5, 0, 0, 0, 0, 0, 0, 0]


def test_a_slow_download_outlives_its_fetch_and_holds_up_no_other_partition(on_s3, proxy):
    with Connection(on_s3(RESTFUL).port) as caller:
        cold, hot = create_served_topic(caller, "cold"), create_served_topic(caller, "hot")
        for topic in cold, hot:
            write(caller, topic, [b"value"])
        make_cold(caller, cold)
        proxy.delay = 2

        def counts(*topics):
            wanted = [calls.fetch_topic(topic, {0: 0}) for topic in topics]
            reply = caller.call("Fetch", 12, topics=wanted, max_wait_ms=50, min_bytes=1)
            found = [topic["partitions"][0] for topic in reply["responses"]]
            assert not any(each["error_code"] for each in found)
            return [len(read_records(each["records"])) for each in found]

        assert counts(cold, hot) == [0, 1]
        wait_until(lambda: counts(cold) == [1], "the download")
        assert proxy.requests["GET"] == 1


def test_the_command_line_waits_for_a_slow_store(caller, klamm, proxy):
    topic = create_served_topic(caller, "a", 1, COLD)
    write(caller, topic, numbered(3))
    wait_until_cold(caller, topic)
    proxy.delay = 1.5
    assert klamm.run("consume", "a").split() == ["0:", "1:", "2:"]


def test_a_lookup_by_time_ends_with_its_timeout(caller, proxy):
    topic = create_served_topic(caller, "a", 1, COLD)
    write(caller, topic, numbered(3))
    wait_until_cold(caller, topic)
    proxy.fault = "down"
    request = calls.list_offsets_request(topic, 0) | {"timeout_ms": 100}
    (answer,) = caller.call("ListOffsets", 10, **request)["topics"][0]["partitions"]
    assert (answer["error_code"], answer["offset"]) == (REQUEST_TIMED_OUT, -1)


def test_leader_epochs_are_known_in_the_bucket(broker, proxy):
    for epoch in range(3):
        with Connection(broker.port) as caller:
            if epoch == 0:
                topic = create_served_topic(caller, "a", 1, COLD)
            write(caller, topic, numbered(10))
            wait_until_cold(caller, topic)
        assert broker.stop() == 0
        broker.start(credentials(proxy.port))

    with Connection(broker.port) as caller:
        found = calls.fetched(
            caller.call(
                "Fetch",
                12,
                topics=[calls.fetch_topic(topic, {0: 12})],
                max_wait_ms=9000,
                min_bytes=1,
            )
        )
        second = read_batches(found["records"])[0]["leader_epoch"]
        first = calls.list_offset(caller, topic, calls.EARLIEST)["leader_epoch"]
        assert first < second
        for epoch, end in (first, 10), (second, 20):
            asked = [{"topic": "a", "partitions": [{"partition": 0, "leader_epoch": epoch}]}]
            reply = caller.call("OffsetForLeaderEpoch", 4, replica_id=-1, topics=asked)
            answer = reply["topics"][0]["partitions"][0]
            assert (answer["leader_epoch"], answer["end_offset"]) == (epoch, end)


def test_a_share_group_works_through_both_tiers(caller, proxy):
    calls.wait_for_coordinators(caller)
    share.wait_for_share_coordinator(caller)
    topic = create_served_topic(caller, "a", 1, COLD)
    write(caller, topic, numbered(95))
    wait_until_cold(caller, topic)
    keep_local(caller, topic)
    write(caller, topic, numbered(25, 95))
    share.start_at(caller, "workers", topic, 3)
    proxy.delay = 0.1
    worker = share.Worker(caller, "workers", "one", topic)
    worker.beat()
    taken = []
    while len(taken) < 117:
        offsets = worker.take(max_records=20)
        assert offsets and set(offsets.values()) == {1}
        worker.settle(share.ACCEPT, offsets)
        taken += offsets
    assert taken == list(range(3, 120))


def test_lag_counts_the_records_in_the_bucket(broker, caller):
    calls.wait_for_coordinators(caller)
    topic = create_served_topic(caller, "a", 1, COLD)
    write(caller, topic, numbered(50))
    wait_until_cold(caller, topic)
    caller.call("OffsetCommit", 8, **calls.commit_request("slow", topic, {0: 5}))
    scrape = Scrape([broker])
    assert scrape.total("klamm_group_lag_records", group="slow") == 45
    assert scrape.total("klamm_group_lag_seconds", group="slow") > 3600


def test_without_a_local_limit_records_stay_on_disk_too(caller, proxy):
    topic = create_served_topic(caller, "a", 1, TIERED)
    write(caller, topic, numbered(20))
    wait_until(lambda: uploaded_end(caller, topic) == 20, "the upload")
    assert values(caller, topic) == numbered(20)
    assert (local_start(caller, topic), proxy.requests["GET"]) == (0, 0)
