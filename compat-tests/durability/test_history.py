"""The checker, on one written history per anomaly."""

import pytest

from durability.history import History, Kind, Placed, Value, check

pytestmark = pytest.mark.klamm_only

# A record is a producer's letter and its sequence number, and "--" is an unused offset.
SENT = "a0 a1 a2 b0 b1"
GROUP = ("group", 0)


def partition(text):
    return [
        Placed(0, offset, Value(word[0], 0, int(word[1])))
        for offset, word in enumerate(text.split())
        if word != "--"
    ]


def anomalies(acked, log, consumed="", inferred="", commit_acked=5, commit_stored=5):
    history = History(
        sent={each.value for each in partition(SENT)},
        acked=partition(acked),
        acked_without_offset=[each.value for each in partition(inferred)],
        consumed=partition(consumed),
        commits_sent={GROUP: 6},
        commits_acked={} if commit_acked is None else {GROUP: commit_acked},
    )
    commits = {} if commit_stored is None else {GROUP: commit_stored}
    return [each.kind for each in check(history, partition(log), commits)]


def test_a_faithful_log_passes():
    assert anomalies(acked="a0 b0 a1", consumed="a0 b0", log="a0 b0 a1") == []


def test_what_was_never_acked_may_be_there():
    assert anomalies(acked="a0", log="a0 b0 a1", commit_stored=6) == []


def test_nothing_acked():
    assert anomalies(acked="", log="a0") == [Kind.NOTHING_ACKED]
    assert anomalies(acked="a0", log="a0", commit_acked=None) == [Kind.NOTHING_ACKED]


def test_lost_write():
    assert anomalies(acked="a0 b0", log="a0 a1") == [Kind.LOST_WRITE]


def test_lost_write_that_only_a_consumer_saw():
    assert anomalies(acked="a0", consumed="a0 b0", log="a0 a1") == [Kind.LOST_WRITE]


def test_unseen_write():
    assert anomalies(acked="a0 a1", log="a0") == [Kind.UNSEEN_WRITE]
    assert anomalies(acked="a0", log="") == [Kind.UNSEEN_WRITE]


def test_a_write_acked_without_an_offset_must_be_somewhere():
    assert anomalies(acked="a0", inferred="b0", log="a0 a1 b0") == []
    assert anomalies(acked="a0", inferred="b0", log="a0 a1") == [Kind.UNSEEN_WRITE]


def test_inconsistent_offset():
    assert anomalies(acked="a0", log="b0 a0") == [Kind.INCONSISTENT_OFFSET]


def test_duplicate():
    assert anomalies(acked="a0 a1", log="a0 a1 a0") == [Kind.DUPLICATE]


def test_reorder():
    assert anomalies(acked="a1 a0", log="a1 a0") == [Kind.REORDER]


def test_offset_gap():
    assert anomalies(acked="a0 -- a1", log="a0 -- a1") == [Kind.OFFSET_GAP]
    assert anomalies(acked="-- a0", log="-- a0") == [Kind.OFFSET_GAP]


def test_sequence_gap():
    assert anomalies(acked="a0", log="a0 a2") == [Kind.SEQUENCE_GAP]


def test_invented_record():
    assert anomalies(acked="a0", log="a0 z0") == [Kind.INVENTED_RECORD]


def test_commit_regression():
    assert anomalies(acked="a0", log="a0", commit_stored=4) == [Kind.COMMIT_REGRESSION]
    assert anomalies(acked="a0", log="a0", commit_stored=None) == [Kind.COMMIT_REGRESSION]


def test_invented_commit():
    assert anomalies(acked="a0", log="a0", commit_stored=7) == [Kind.INVENTED_COMMIT]
