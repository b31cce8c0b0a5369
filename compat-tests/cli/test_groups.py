"""`klamm group`."""

import time
from unittest.mock import ANY

import pytest
from harness.cluster import wait_for

pytestmark = pytest.mark.klamm_only


@pytest.fixture
def lagging(witness, name):
    """A group and a topic of one name, with a lag of 7 and 2."""
    witness.fill(witness.create(name, 2), 10)
    witness.fill(name, 4, partition=1)
    witness.commit(name, name, {0: 3, 1: 2})
    return name


def test_lag_is_shown_by_group_and_by_partition(klamm, lagging):
    assert [lagging, "Empty", "classic", "9", ANY, lagging] in klamm.table("group", "list")
    assert klamm.table("group", "describe", lagging)[3:] == [
        [lagging, "0", "3", "10", "7", ANY, "-", "-", "-"],
        [lagging, "1", "2", "4", "2", ANY, "-", "-", "-"],
    ]
    assert "does not exist" in klamm.fails("group", "describe", "nobody")


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_members_are_shown_and_keep_their_offsets_safe(klamm, witness, lagging, protocol):
    consumer = witness.consumer(lagging, {"group.protocol": protocol, "client.id": "worker"})
    consumer.subscribe([lagging])
    wait_for(lambda: consumer.poll(0.1) is not None, "a record")
    group = klamm.json("group", "describe", lagging)
    (member,) = group["members"]
    assert (group["protocol"], group["lag"], member["client_id"]) == (protocol, 9, "worker")
    assert sorted(member["assignment"][lagging]) == [0, 1]
    assert [it["member"] for it in group["partitions"]] == [member["id"]] * 2
    assert "has members" in klamm.fails("group", "reset", lagging, "--to", "latest", "--yes")
    assert "has members" in klamm.fails("group", "delete", lagging, "--yes")
    consumer.close()


def test_a_reset_shows_its_plan_and_then_does_that(klamm, witness, lagging):
    reset = "group", "reset", lagging
    assert klamm.table(*reset, "--to", "latest", "--dry-run")[1:3] == [
        [lagging, "0", "3", "10"],
        [lagging, "1", "2", "4"],
    ]
    assert "--yes" in klamm.fails(*reset, "--to", "latest")
    assert witness.committed(lagging) == {(lagging, 0): 3, (lagging, 1): 2}
    klamm.run(*reset, "--to", 6, "--yes")
    assert witness.committed(lagging) == {(lagging, 0): 6, (lagging, 1): 4}
    klamm.run(*reset, "--to", "earliest", "--topic", lagging, "--partition", 1, "--yes")
    assert witness.committed(lagging) == {(lagging, 0): 6, (lagging, 1): 0}


def test_a_new_group_needs_a_topic_and_can_be_deleted(klamm, witness, lagging):
    new = f"{lagging}.new"
    assert "does not exist" in klamm.fails("group", "reset", new, "--to", -1, "--yes")
    klamm.run("group", "reset", new, "--to", -1, "--topic", lagging, "--yes")
    assert witness.committed(new) == {(lagging, 0): 9, (lagging, 1): 3}
    assert f"{new} 2 {lagging}" in " ".join(klamm.fails("group", "delete", new).split())
    klamm.run("group", "delete", new, "--yes")
    assert witness.committed(new) == {}


def lags(klamm, group):
    """The total in the list, the total in the description, and that of each partition."""
    (listed,) = (it for it in klamm.json("group", "list") if it["id"] == group)
    described = klamm.json("group", "describe", group)
    return listed["lag"], described["lag"], [it["lag"] for it in described["partitions"]]


def test_a_partition_without_a_commit_has_lag_and_is_reset(klamm, witness, name):
    witness.fill(witness.create(name, 2), 10)
    witness.fill(name, 4, partition=1)
    witness.commit(name, name, {0: 3})
    assert lags(klamm, name) == (11, 11, [7, 4])
    assert f"{name} 1 {name}" in " ".join(klamm.fails("group", "delete", name).split())
    klamm.run("group", "reset", name, "--to", "latest", "--yes")
    assert witness.committed(name) == {(name, 0): 10, (name, 1): 4}


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_member_that_never_commits_has_lag(klamm, witness, name, protocol):
    witness.fill(witness.create(name), 5)
    consumer = witness.consumer(name, {"group.protocol": protocol})
    consumer.subscribe([name])
    wait_for(lambda: consumer.poll(0.1) is not None, "a record")
    assert lags(klamm, name) == (5, 5, [5])
    consumer.close()


def test_deleted_records_are_reported_and_are_no_lag(klamm, witness, lagging):
    witness.delete_records(lagging, 0, before=8)
    assert lags(klamm, lagging) == (4, 4, [2, 2])
    described = klamm.run("group", "describe", lagging)
    assert f"{lagging}-0: deletion has passed the commit by 5 offsets" in described


def test_lag_is_also_the_age_of_the_next_record(klamm, witness, name):
    now = int(time.time() * 1000)
    witness.create(name, 2)
    witness.write(
        name,
        [
            {"value": "v", "partition": 0, "timestamp": now - hours * 3_600_000}
            for hours in (5, 2, 1)
        ],
        {"batch.num.messages": 1},
    )
    witness.commit(name, name, {0: 1, 1: 0})
    assert [row[5][:2] for row in klamm.table("group", "describe", name)[3:]] == ["2h", "0s"]
    assert [
        it["lag_ms"] // 3_600_000 for it in klamm.json("group", "list") if it["id"] == name
    ] == [2]


def test_the_offsets_of_one_topic_are_deleted(klamm, witness, lagging):
    kept = witness.create(f"{lagging}.kept")
    witness.commit(lagging, kept, {0: 0})
    delete = "group", "delete-offsets", lagging, "--topic", lagging
    assert "2 offsets" in klamm.fails(*delete)
    klamm.run(*delete, "--yes")
    assert witness.committed(lagging) == {(kept, 0): 0}
    assert "no offsets" in klamm.fails(*delete, "--yes")
    assert "no member" in klamm.fails("group", "evict", lagging, "--member", "-nobody")
