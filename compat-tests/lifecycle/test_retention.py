"""Records go when they are too old or too many, and never sooner."""

import pytest
from chaos.clock import Clock
from clients.admin import unique
from clients.catalog import CONFLUENT
from clients.samples import now
from harness import calls
from harness.admin_calls import BROKER, TOPIC, configs, set_config
from harness.codes import OFFSET_OUT_OF_RANGE, OUT_OF_ORDER_SEQUENCE_NUMBER
from harness.records import HOUR, MIB, YESTERDAY, Batch, Record
from harness.wire import Connection

from lifecycle.log import Log, keyed
from lifecycle.settings import BRIEF_RETENTION, OLD, SMALL_SEGMENTS, UNSYNCED, YOUNG, brisk
from lifecycle.space import noise
from lifecycle.witness import wait_for_retention

IN_FLIGHT = 5


def write_aged(log, *ages_ms):
    """A batch of two records for each age."""
    for age_ms in ages_ms:
        log.write([keyed(len(log.written) + each, age_ms=age_ms) for each in range(2)])


def test_old_records_go_and_young_ones_stay(broker, new_log):
    log = new_log(BRIEF_RETENTION)
    write_aged(log, OLD, OLD, YOUNG // 2, YOUNG)
    log.wait_for_start(4)
    wait_for_retention(broker)
    log.assert_holds_all_from(4)
    assert log.fetch(3)["error_code"] == OFFSET_OUT_OF_RANGE
    with log.connect() as connection:
        assert calls.list_offset(connection, log.topic, 0)["offset"] == 4


def test_a_young_record_shields_its_batch_and_all_after_it(broker, new_log):
    log = new_log(BRIEF_RETENTION)
    log.write([keyed("a", age_ms=OLD), keyed("b", age_ms=YOUNG), keyed("c", age_ms=OLD)])
    write_aged(log, OLD, OLD)
    wait_for_retention(broker)
    log.assert_holds_all_from(0)


def test_records_go_as_they_come_of_age(new_log):
    log = new_log({"retention.ms": "1500"})
    write_aged(log, 0)
    log.wait_for_start(1)
    assert now() >= log.written[0].timestamp + 1500
    log.assert_holds_all_from(2)


@pytest.mark.parametrize(
    ("stamped_by", "timestamp"),
    [("LogAppendTime", now() - OLD), ("CreateTime", -1)],
    ids=["append-time", "no-timestamp"],
)
def test_the_brokers_clock_can_give_the_age(broker, new_log, stamped_by, timestamp):
    log = new_log({"retention.ms": str(HOUR), "message.timestamp.type": stamped_by})
    log.write([Record(timestamp=timestamp)])
    wait_for_retention(broker)
    assert log.start() == 0
    log.configure("retention.ms", 1)
    log.wait_for_start(1)


@pytest.mark.parametrize(
    ("setting", "keeps", "removes"),
    [("retention.ms", "-1", 200), ("cleanup.policy", "compact", "delete")],
)
def test_retention_can_be_switched_on_at_run_time(broker, new_log, setting, keeps, removes):
    log = new_log(BRIEF_RETENTION | {setting: keeps})
    write_aged(log, OLD, YOUNG)
    wait_for_retention(broker)
    log.assert_holds_all_from(0)
    log.configure(setting, removes)
    log.wait_for_start(2)
    log.assert_holds_all_from(2)


def test_a_partition_keeps_its_size_limit_and_little_more(broker, new_log, random):
    limit = 3 * MIB
    log = new_log(SMALL_SEGMENTS | {"retention.bytes": str(limit)})
    for _ in range(2):
        for _ in range(60):
            log.write([keyed("any", random.randbytes(random.randrange(200_000)))])
        calls.wait_until(lambda: log.size() < limit + MIB, "the log to shrink", pause=0.05)
        wait_for_retention(broker)
        kept = log.since(log.start())
        assert limit <= sum(len(bytes(Batch([each]))) for each in kept.values()) < limit + MIB
        log.assert_holds_all_from(min(kept))


def test_busy_partitions_keep_never_less_than_their_limit(broker, random):
    limit, partitions, batch = MIB, range(16), noise(random, 1, 16_000)
    settings = SMALL_SEGMENTS | UNSYNCED | {"retention.bytes": str(limit)}
    with Connection(broker.port) as connection:
        name = calls.create_served_topic(
            connection, unique("topic"), len(partitions), settings
        ).name
        data = [
            {"name": name, "partition_data": [{"index": p, "records": batch} for p in partitions]}
        ]
        for _ in range(200):
            for _ in range(IN_FLIGHT):
                connection.send("Produce", 12, acks=-1, timeout_ms=30_000, topic_data=data)
            # Only the last reply shows where each log ends.
            *_, last = (connection.receive() for _ in range(IN_FLIGHT))
            for each in last["responses"][0]["partition_responses"]:
                assert each["error_code"] == 0
                start, end = each["log_start_offset"], each["base_offset"] + 1
                assert start == 0 or (end - start) * len(batch) >= limit, each
        assert start > 0, "nothing was removed"


@pytest.mark.klamm_only
@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_the_greatest_timestamp_is_never_that_of_a_deleted_record(new_log, codec):
    log = new_log()
    for times in ([10, 90, 80], [40, 70, 50], [60, 20, 30]):
        log.write([Record(timestamp=YESTERDAY + each) for each in times], codec=codec)
    for start, greatest in enumerate([1, 1, 2, 4, 4, 6, 6, 8, 8, -1]):
        log.delete_before(start)
        with log.connect() as connection:
            found = calls.list_offset(connection, log.topic, calls.MAX_TIMESTAMP)
        assert (found["error_code"], found["offset"]) == (0, greatest)


def test_a_group_that_was_overtaken_goes_on_from_the_start(broker, new_log):
    log = new_log(BRIEF_RETENTION | {"retention.ms": "-1"})
    write_aged(log, OLD, OLD, YOUNG)
    name = log.topic.name
    assert [each.offset for each in CONFLUENT.consume(broker, name, name, 1)] == [0]
    log.configure("retention.ms", BRIEF_RETENTION["retention.ms"])
    log.wait_for_start(4)
    assert [each.offset for each in CONFLUENT.consume(broker, name, name, 2)] == [4, 5]


@pytest.mark.parametrize(
    ("settings", "hours"),
    [
        ({"log.retention.hours": 2}, 2),
        ({"log.retention.hours": 2, "log.retention.minutes": 240}, 4),
        ({"log.retention.minutes": 240, "log.retention.ms": 6 * HOUR}, 6),
    ],
    ids=["hours", "minutes", "ms"],
)
def test_the_brokers_default_counts_in_its_finest_unit(new_broker, kind, settings, hours):
    broker = new_broker(brisk(kind) | settings | {"log.roll.hours": 1})
    clock, log = Clock(broker.log.parent), None
    # Each batch arrives at the time that it is stamped with.
    for age_hours in (hours + 1, hours - 1):
        clock.set(-age_hours * 3600)
        broker.start(clock.env())
        log = log or Log.create(broker)
        log.wait_until_served()
        write_aged(log, age_hours * HOUR)
        broker.stop()
    broker.start()
    log.wait_until_served()
    log.wait_for_start(2)
    wait_for_retention(broker)
    log.assert_holds_all_from(2)
    with log.connect() as connection:
        described = configs(connection, TOPIC, log.topic.name)
        assert (described["retention.ms"], described["segment.ms"]) == (
            str(hours * HOUR),
            str(HOUR),
        )
        set_config(connection, BROKER, "", "log.retention.ms", str(HOUR // 2))
    log.wait_for_start(4)


# Kafka saves the starts of its logs only once a minute, so a kill brings deleted records back.
@pytest.mark.parametrize("ending", ["stop", pytest.param("kill", marks=pytest.mark.klamm_only)])
def test_offsets_and_producers_outlive_their_records_and_a_restart(new_broker, kind, ending):
    broker = new_broker(brisk(kind)).start()
    expired = Log.create(broker, BRIEF_RETENTION)
    emptied, cut = Log.create(broker), Log.create(broker)
    producer = cut.new_producer()

    def numbered(sequence):
        return producer | {"base_sequence": sequence}

    starts = {expired: 4, emptied: 4, cut: 3}
    for log in starts:
        for sequence in (0, 2):
            log.write([keyed(each, age_ms=2 * HOUR) for each in "ab"], **numbered(sequence))
    expired.wait_for_start(4)
    emptied.delete_before(4)
    cut.delete_before(3)

    getattr(broker, ending)()
    broker.start()
    for log, start in starts.items():
        log.wait_until_served()
        log.assert_holds_all_from(start)
    # A restarted Kafka has forgotten the producers of an empty log, and stores their retries again.
    for log in starts if kind == "klamm" else [cut]:
        resent = log.produce(Batch(log.written[2:], **numbered(2)))
        assert (resent["error_code"], resent["base_offset"]) == (0, 2)
        skipping = log.produce(Batch([keyed("c")], **numbered(9)))
        assert skipping["error_code"] == OUT_OF_ORDER_SEQUENCE_NUMBER
        log.write([keyed("c")], **numbered(4))
        log.assert_holds_all_from(starts[log])
