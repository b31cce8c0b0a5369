"""Fetch sessions, by topic name (version 12) and by topic id (version 13)."""

import itertools

import pytest
from harness.calls import fetch_topic, produce
from harness.records import Batch

pytestmark = pytest.mark.parametrize("version", [7, 12, 13])


def open_session(pair, version, *topics):
    """Returns the session's id, and a function that sends its next request."""
    session = pair.call("Fetch", version, topics=list(topics), session_epoch=0)["session_id"]
    epochs = itertools.count(1)

    def poll(*changed, **fields):
        fields |= {"session_id": session, "session_epoch": next(epochs)}
        pair.call("Fetch", version, topics=list(changed), **fields)

    return session, poll


def test_only_changes_are_sent(pair, version):
    topic = pair.topic(partitions=3)
    _, poll = open_session(pair, version, fetch_topic(topic, {0: 0, 1: 0}))
    poll()
    produce(pair, topic, Batch(), partition=1)
    poll()
    poll()
    poll(fetch_topic(topic, {1: 1}))
    poll(fetch_topic(topic, {2: 0}))
    poll(forgotten_topics_data=[{"topic": topic.name, "topic_id": topic.id, "partitions": [0]}])
    produce(pair, topic, Batch(), partition=0)
    poll()
    poll(forgotten_topics_data=[{"topic": topic.name, "topic_id": topic.id, "partitions": [1, 2]}])
    poll()


def test_errors_are_sent_every_time(pair, version):
    topic = pair.topic()
    _, poll = open_session(pair, version, fetch_topic(topic, {0: 5, 1: 0}))
    poll()
    poll(fetch_topic(topic, {0: 0}))
    poll()


def test_partitions_take_turns(pair, version):
    topic = pair.topic(partitions=3)
    _, poll = open_session(pair, version, fetch_topic(topic, {0: 0, 1: 0, 2: 0}))
    for partition in range(3):
        produce(pair, topic, Batch(), partition)
    for _ in range(4):
        poll(max_bytes=1)


def test_epochs_and_ids(pair, version):
    wanted = [fetch_topic(pair.topic(), {0: 0})]
    session, _ = open_session(pair, version, *wanted)
    for session_id, epoch in [
        (session, 2),
        (session, 1),
        (session, 1),
        (session, -2),
        (12345, 1),
        (0, 1),
        (session, -1),
        (session, 2),
    ]:
        pair.call("Fetch", version, topics=wanted, session_id=session_id, session_epoch=epoch)


def test_epoch_zero_replaces_the_session(pair, version):
    wanted = [fetch_topic(pair.topic(), {0: 0})]
    session, poll = open_session(pair, version, *wanted)
    pair.call("Fetch", version, topics=wanted, session_id=session, session_epoch=0)
    poll()


def test_session_without_partitions(pair, version):
    _, poll = open_session(pair, version)
    poll()


def test_names_and_ids_do_not_mix(pair, version):
    session, _ = open_session(pair, version, fetch_topic(pair.topic(), {0: 0}))
    pair.call("Fetch", 12 if version >= 13 else 13, session_id=session, session_epoch=1)


def test_topic_deleted_and_recreated(pair, version):
    topic = pair.topic()
    _, poll = open_session(pair, version, fetch_topic(topic, {0: 0}))
    pair.call("DeleteTopics", 5, topic_names=[topic.name], timeout_ms=30_000)
    poll()
    produce(pair, pair.topic(), Batch())
    poll()
