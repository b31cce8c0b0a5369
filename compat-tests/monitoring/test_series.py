"""What one node counts, which series it has, and when they go."""

import os
import time
from pathlib import Path

import pytest
from cluster.conftest import make_cluster
from harness import calls
from harness.cluster import wait_for
from harness.consumer import Consumer
from harness.member import Member, sync_all
from harness.quota_calls import CLIENT, PRODUCE, set_quotas
from harness.records import batch_of
from harness.transactions import ABORT, COMMIT, TRANSACTION_KEY, Transactor
from harness.wire import Connection

from monitoring.metrics import Scrape
from monitoring.prometheus import promtool
from monitoring.routes import commit, coordinator, place

pytestmark = pytest.mark.klamm_only
GAPS = "klamm_scrape_unanswered_coordinators", "klamm_scrape_unmeasured_offsets"


def scrape(cluster):
    """One that has waited for everything."""

    def whole():
        found = Scrape(cluster.brokers)
        return not any(map(found.total, GAPS)) and found

    return wait_for(whole, "a whole scrape")


def test_records_bytes_and_errors_are_counted_exactly(lone):
    cluster = lone()
    topic = place(cluster, "t", [[1]])
    with cluster.connect() as connection:
        sender = {"producer_id": calls.init_producer(connection)["producer_id"]}
        batch = batch_of(b"a", b"b", b"c", producer_epoch=0, base_sequence=0, **sender)
        for _retry in range(2):
            assert calls.produce(connection, topic, batch)["base_offset"] == 0
            calls.fetch(connection, topic)
        calls.produce(connection, topic, batch_of(b"damaged", crc=1))
        calls.fetch(connection, topic, offset=9)
        connection.call("CreateTopics", 7, topics=[calls.new_topic("t")])
    found, size = scrape(cluster), len(bytes(batch))
    of_clients = [each for each in found.find(topic="t") if "client_id" in each.labels]
    assert [it.name for it in of_clients if not it.value] == ["klamm_client_throttled_ratio"]
    assert {each.name: each.value for each in found.find(topic="t") if each not in of_clients} == {
        "klamm_topic_produced_records_total": 3,
        "klamm_topic_produced_bytes_total": size,
        "klamm_topic_fetched_records_total": 6,
        "klamm_topic_fetched_bytes_total": 2 * size,
        "klamm_topic_replicated_bytes_total": 0,
        "klamm_topic_size_bytes": size,
        "klamm_partition_start_offset": 0,
        "klamm_partition_end_offset": 3,
        "klamm_partition_last_stable_offset": 3,
        "klamm_partition_size_bytes": size,
        "klamm_partition_replicas": 1,
        "klamm_partition_in_sync_replicas": 1,
    }
    assert found.total("klamm_request_duration_seconds_count", api="Produce") == 3
    for api, error in [
        ("Produce", "CORRUPT_MESSAGE"),
        ("Fetch", "OFFSET_OUT_OF_RANGE"),
        ("CreateTopics", "TOPIC_ALREADY_EXISTS"),
    ]:
        assert found.by("error", "klamm_request_errors_total", api=api) == {error: 1}


def test_groups_of_both_protocols(lone):
    cluster = lone()
    place(cluster, "t", [[1]])
    with coordinator(cluster, "old").connect() as one, coordinator(cluster, "new").connect() as two:
        member, consumer = Member(one, "old", "a"), Consumer(two, "new", "a", ["t"])
        member.join()
        assert scrape(cluster).find("klamm_group_state", state="CompletingRebalance")
        sync_all([member])
        consumer.beat()
    found = scrape(cluster)
    assert [each.labels for each in found.find("klamm_group_state")] == [
        {"group": "new", "protocol": "consumer", "state": "Stable"},
        {"group": "old", "protocol": "classic", "state": "Stable"},
    ]
    assert found.by("group", "klamm_group_members") == {"new": 1, "old": 1}
    assert found.by("group", "klamm_group_epoch") == {"new": consumer.epoch, "old": 1}
    assert (found.total("klamm_groups"), found.total("klamm_groups", state="Stable")) == (2, 2)


def test_transactions(lone):
    cluster = lone()
    topic = place(cluster, "t", [[1]])
    coordinator(cluster, "late", TRANSACTION_KEY)
    with coordinator(cluster, "p", TRANSACTION_KEY).connect() as connection:
        producer = Transactor(connection, "p").start()
        for outcome in COMMIT, COMMIT, ABORT:
            producer.write(topic, b"x")
            producer.finish(outcome)
        late = Transactor(connection, "late", protocol=1, timeout_ms=100).start()
        late.add_partitions(topic)
        calls.wait_until(lambda: late.describe()["transaction_state"] == "CompleteAbort", "timeout")
        began = time.time()
        first = producer.write(topic, b"open")
    time.sleep(0.1)
    found = scrape(cluster)
    assert found.by("outcome", "klamm_transactions_ended_total") == {"commit": 2, "abort": 2}
    assert found.total("klamm_transaction_timeouts_total") == 1
    assert (found.total("klamm_transactional_ids"), found.total("klamm_transactions_open")) == (
        2,
        1,
    )
    age = found.total("klamm_transactions_oldest_age_seconds")
    assert 0.099 <= age <= time.time() - began + 0.001
    assert found.total("klamm_partition_last_stable_offset", topic="t") == first
    assert found.total("klamm_topic_produced_records_total", topic="t") == 4


def test_a_quota_shows_the_wait_that_it_imposed(lone):
    cluster = lone()
    topic = place(cluster, "t", [[1]])
    with Connection(cluster.port, client_id="greedy") as connection:
        set_quotas(connection, {CLIENT: "greedy"}, {PRODUCE: 1000})
        reply = connection.call(
            "Produce", 12, **calls.produce_request(topic, batch_of(bytes(9000)))
        )
    found = scrape(cluster)
    assert found.total("klamm_quota_throttle_duration_seconds_count") == 1
    waited = found.total("klamm_quota_throttle_duration_seconds_sum")
    assert waited == pytest.approx(reply["throttle_time_ms"] / 1000, abs=0.001)


def test_the_process_and_its_disk(lone):
    began, cluster = time.time(), lone()
    proc = Path(f"/proc/{cluster[1].process.pid}")

    def cpu_seconds():
        ticks = (proc / "stat").read_text().split()[13:15]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    wait_for(lambda: scrape(cluster) and cpu_seconds() > 0.05, "some CPU time")
    before, found, after = cpu_seconds(), scrape(cluster), cpu_seconds()
    assert before <= found.total("process_cpu_seconds_total") <= after
    assert began - 0.001 <= found.total("process_start_time_seconds") <= time.time()
    resident = int((proc / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    assert resident / 2 < found.total("process_resident_memory_bytes") < resident * 2
    disk = os.statvfs(cluster[1].data)
    assert found.total("klamm_log_dir_capacity_bytes") == disk.f_blocks * disk.f_frsize
    assert found.total("klamm_rocksdb_memtable_bytes") > 0


def test_a_node_without_a_majority_says_so(tmp_path, request):
    cluster = make_cluster("klamm", tmp_path, {})
    request.addfinalizer(cluster.close)
    cluster[1].spawn()

    def attempt():
        try:
            return (found := Scrape([cluster[1]])).find("klamm_raft_leader") and found
        except OSError:
            return None

    found = wait_for(attempt, "the node's Raft state")
    assert (found.total("klamm_raft_leader"), found.total("klamm_controller_connected")) == (0, 0)
    assert found.find("klamm_cluster_offline_partitions") == []


def test_series_of_deleted_things_vanish(lone):
    cluster = lone()
    topics = {name: place(cluster, name, [[1]]) for name in ("gone", "kept")}
    with cluster.connect() as connection:
        calls.produce(connection, topics["gone"], batch_of(b"x"))
        for group in "gone", "kept":
            for topic in topics.values():
                commit(cluster, group, topic, {0: 0})
        assert len(scrape(cluster).find("klamm_group_lag_records")) == 4
        connection.call("DeleteTopics", 5, topic_names=["gone"], timeout_ms=30_000)
        connection.call("DeleteGroups", 2, groups_names=["gone"])
    found = scrape(cluster)
    assert '"gone"' not in found.pages[0]
    assert len(found.find("klamm_group_lag_records")) == 1

    place(cluster, "gone", [[1]])
    assert scrape(cluster).total("klamm_topic_produced_records_total", topic="gone") == 0


def test_group_ids_stay_text(lone):
    cluster = lone()
    topic = place(cluster, "t", [[1]])
    ids = ["a\\", "a\\\\", 'a"', 'a\\"', "a\n", "a\\n", 'a"} 1\nup{x="', "<b>é\r\t\0🦀", "x" * 512]
    for offset, group in enumerate([*ids, "x" * 513]):
        commit(cluster, group, topic, {0: offset})
    found = scrape(cluster)
    promtool("check", "metrics", stdin=found.pages[0])
    offsets = found.by("group", "klamm_group_partition_committed_offset")
    assert offsets == {group: offset for offset, group in enumerate(ids)}
    assert found.total("klamm_groups") == len(ids) + 1
    assert found.total("klamm_scrape_omitted_series", detail="group") == 5


# Two topics, three groups with one topic each, 6 + 4 partitions, and 12 offsets.
WANTED = {"topic": 2 * 6, "group": 3 * 5, "partition": 10 * 6, "group_partition": 12 * 3}


@pytest.mark.parametrize(
    ("limit", "complete"),
    [(0, []), (20, ["topic"]), (55, ["topic", "group"]), (123, [*WANTED])],
)
def test_the_setting_bounds_the_series_and_the_rest_are_counted(lone, limit, complete):
    cluster = lone({"metrics.max.series": limit, "client.activity.enable": "false"})
    topic = place(cluster, "t", [[1]] * 4)
    for group in "abc":
        commit(cluster, group, topic, dict.fromkeys(range(4), 0))
    found = scrape(cluster)
    shown = sum(bool({"topic", "group"} & {*each.labels}) for each in found.samples)
    omitted = found.by("detail", "klamm_scrape_omitted_series")
    assert shown <= limit
    assert shown + sum(omitted.values()) == sum(WANTED.values())
    assert [detail for detail in WANTED if not omitted[detail]] == complete
    assert found.total("klamm_groups") == 3
