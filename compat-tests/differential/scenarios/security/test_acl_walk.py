"""What each API needs: all of them are called with one right alone, and with all but that one."""

import pytest
from harness import calls
from harness.acl_calls import CLUSTER_NAME, PREFIXED, Acl, Operation, Resource, replace_acls
from harness.records import batch_of
from security.apis import PATIENT, ROWS
from security.guarded import ALICE, wait_for_transactions
from security.scene import Scene

RIGHTS = {
    "TOPIC": "READ WRITE CREATE DELETE ALTER DESCRIBE DESCRIBE_CONFIGS ALTER_CONFIGS",
    "GROUP": "READ DELETE DESCRIBE DESCRIBE_CONFIGS ALTER_CONFIGS",
    "TRANSACTIONAL_ID": "WRITE DESCRIBE",
    "CLUSTER": "CREATE ALTER DESCRIBE CLUSTER_ACTION DESCRIBE_CONFIGS ALTER_CONFIGS "
    "IDEMPOTENT_WRITE",
}
EACH_RIGHT = [(type, each) for type, operations in RIGHTS.items() for each in operations.split()]


@pytest.fixture(autouse=True)
def transactions(pair):
    pair.on_each(wait_for_transactions)


def right(pair, type, operation="ALL"):
    who = f"User:{ALICE}", Operation[operation], Resource[type]
    return Acl(*who, CLUSTER_NAME) if type == "CLUSTER" else Acl(*who, pair.name(""), PREFIXED)


def stage(pair, *acls):
    scene = Scene(pair.name("")).create(pair)
    scene.init_producer(pair)
    pair.on_each(lambda admin: replace_acls(admin, scene.bystander, *acls))
    return scene, pair.connect(ALICE)


def walk(pair, *acls):
    scene, alice = stage(pair, *acls)
    for row in ROWS:
        alice.call(row.api, row.versions[-1], **row.request(scene))


@pytest.mark.parametrize(("type", "operation"), EACH_RIGHT)
def test_with_one_right(pair, type, operation):
    walk(pair, right(pair, type, operation))


@pytest.mark.parametrize(("type", "operation"), EACH_RIGHT)
def test_with_all_rights_but_one(pair, type, operation):
    walk(pair, *(right(pair, each) for each in RIGHTS), right(pair, type, operation).denied())


def test_every_version_without_a_right(pair):
    scene, alice = stage(pair)
    for row in ROWS:
        for version in row.versions:
            alice.call(row.api, version, **row.request(scene))


def test_every_version_without_a_right_on_topics(pair):
    scene, alice = stage(pair, right(pair, "GROUP"), right(pair, "TRANSACTIONAL_ID"))
    for row in ROWS:
        # A second change would race with the first.
        for version in row.versions[-1:] if row.changes else row.versions:
            alice.call(row.api, version, **row.request(scene))


@pytest.mark.parametrize("operation", [None, "DESCRIBE", "DELETE"])
def test_things_that_do_not_exist(pair, operation):
    types = ["TOPIC", "GROUP", "TRANSACTIONAL_ID"] if operation else []
    pair.on_each(lambda admin: replace_acls(admin, *(right(pair, t, operation) for t in types)))
    scene, alice = Scene(pair.name("")), pair.connect(ALICE)
    for row in ROWS:
        alice.call(row.api, row.versions[-1], **row.request(scene))


def test_one_request_about_an_open_and_a_closed_topic(pair):
    topics = [pair.topic("closed"), pair.topic("open")]
    names = [{"name": each.name} for each in topics]
    rights = right(pair, "GROUP"), right(pair, "TRANSACTIONAL_ID")
    opened = Acl(f"User:{ALICE}", Operation.ALL, Resource.TOPIC, topics[1].name)
    scene, alice = stage(pair, opened, *rights)

    def both(field, request):
        closed, open = map(request, topics)
        return closed | {field: closed[field] + open[field]}

    batch = batch_of(b"value")
    alice.call("Produce", 12, **both("topic_data", lambda t: calls.produce_request(t, batch)))
    for version in 12, 18:
        alice.call("Fetch", version, topics=[calls.fetch_topic(each, {0: 0}) for each in topics])
    alice.call("ListOffsets", 9, **both("topics", lambda t: calls.list_offsets_request(t, -1)))
    alice.call("Metadata", 12, topics=names)
    alice.call("DescribeTopicPartitions", 0, topics=names)
    alice.call("DescribeTopicPartitions", 0, topics=[])
    commit = both("topics", lambda t: calls.commit_request(scene.group, t, {0: 1}))
    for version in 9, 10:
        alice.call("OffsetCommit", version, **commit)
    wanted = {each: [0] for each in topics}
    for version in 1, 7, 9, 10:
        alice.call("OffsetFetch", version, **calls.offset_fetch_request(scene.group, wanted))
    for version in 9, 10:
        alice.call("OffsetFetch", version, **calls.offset_fetch_request(scene.group))
    added = {
        "transactional_id": scene.transactional_id,
        "topics": [each | {"partitions": [0]} for each in names],
    }
    alice.call("AddPartitionsToTxn", 3, **{f"v3_and_below_{k}": v for k, v in added.items()})
    grown = [each | {"count": 2, "assignments": None} for each in names]
    alice.call("CreatePartitions", 3, topics=grown, **PATIENT)
    alice.call("DeleteTopics", 6, topics=names, **PATIENT)
