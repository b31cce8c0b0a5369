"""Each check passes what is right, and names what is wrong."""

import pytest
from confluent_kafka import AcknowledgeType
from durability.history import History, Kind, Placed, Value
from harness.records import MIB

from chaos import checks
from chaos.clients import KEYS
from chaos.share_group import DELIVERY_LIMIT, Deliveries, Delivery
from chaos.soak import SLACK, Footprint, growth

pytestmark = pytest.mark.klamm_only

ACCEPT, RELEASE, REJECT = AcknowledgeType.ACCEPT, AcknowledgeType.RELEASE, AcknowledgeType.REJECT


def record(sequence, offset=None):
    return Placed(0, sequence if offset is None else offset, Value("p", 0, sequence))


def acked(count):
    records = [record(each) for each in range(count)]
    return History(sent={each.value for each in records}, acked=records)


def kinds(anomalies):
    return {each.kind for each in anomalies}


def test_only_a_plain_write_that_failed_may_be_missing_or_late():
    history = acked(4)
    history.acked = [record(0), record(2, 1)]
    assert kinds(checks.check_plain(history, [*history.acked, record(1, 2)])) == set()
    assert kinds(checks.check_plain(history, [record(0)])) == {Kind.UNSEEN_WRITE}
    history.acked.append(record(1, 2))
    assert kinds(checks.check_plain(history, history.acked)) == {Kind.REORDER}


def test_retention_takes_only_the_start_and_only_past_its_limit():
    def check(offsets, size):
        return kinds(checks.check_retained(acked(5), [*map(record, offsets)], {0: size}, 100))

    assert check([2, 3, 4], 100) == set()
    assert check([2, 3, 4], 99) == {Kind.LOST_WRITE}
    assert Kind.LOST_WRITE in check([2, 4], 100)
    assert check([2, 3], 100) == check([], 0) == {Kind.UNSEEN_WRITE}


def test_compaction_keeps_the_last_word_on_each_key():
    def check(offsets):
        return kinds(checks.check_compacted(acked(2 * KEYS), [*map(record, sorted(offsets))]))

    last, tombstone = set(range(KEYS, 2 * KEYS)), 21
    assert check(last) == check(last | {2}) == check(last - {tombstone}) == set()
    assert check(last - {22}) == {Kind.STALE_VALUE}
    assert check(last - {tombstone} | {tombstone - KEYS}) == {Kind.STALE_VALUE}


def test_a_transaction_is_all_or_nothing():
    history = History(sent=acked(6).sent)
    outcomes = [((0, 1), True), ((2, 3), False), ((4, 5), None)]
    transactions = [([record(each).value for each in pair], how) for pair, how in outcomes]

    def check(*offsets):
        return kinds(checks.check_transactions(history, transactions, [*map(record, offsets)]))

    assert check(0, 1) == check(0, 1, 4, 5) == set()
    assert check(0, 1, 2, 3) == {Kind.ABORTED_READ}
    assert check(0, 1, 4) == {Kind.TORN_TRANSACTION}
    assert check(4, 5) == {Kind.LOST_WRITE}


def test_a_leak_is_growth_but_a_sawtooth_is_not():
    sawtooth = [Footprint(50 * MIB, 60, (100 + at % 64) * MIB) for at in range(900)]
    assert list(growth(sawtooth, SLACK)) == []
    leaking = [each._replace(descriptors=60 + at // 5) for at, each in enumerate(sawtooth)]
    assert list(growth(leaking, SLACK)) == ["descriptors grew from 179 to 239"]


def check_queue(received, confirmed, dead_letters=()):
    """Of a log with record 0 alone. A delivery is its number, its answer and perhaps a time.
    Confirmations come at time 1."""
    both = (
        [Delivery(record(0), *each) for each in received],
        [Delivery(record(0), *each, time=1) for each in confirmed],
    )
    letters = {record(each).value for each in dead_letters}
    return kinds(checks.check_queue(Deliveries(*both), [record(0)], letters))


def test_a_queue_loses_no_record():
    released, accepted = (1, RELEASE), (2, ACCEPT)
    assert check_queue([released, accepted], [released]) == set()
    assert check_queue([released], [released], [0]) == set()
    assert check_queue([released], [released]) == {Kind.SKIPPED_RECORD}
    assert check_queue([released, (2, REJECT)], [released]) == {Kind.SKIPPED_RECORD}
    assert check_queue([], []) == {Kind.SKIPPED_RECORD, Kind.NOTHING_ACKED}


@pytest.mark.parametrize(("answer", "letters"), [(ACCEPT, []), (REJECT, [0])])
def test_no_delivery_follows_a_confirmed_acknowledgement(answer, letters):
    def check(*numbers):
        return check_queue([(each, answer) for each in numbers], [(2, answer)], letters)

    assert check(1, 2) == check(2, 1) == set()
    assert check(2, 3) == check(2, 2) == {Kind.COMMIT_REGRESSION}


@pytest.mark.parametrize("number", [1, DELIVERY_LIMIT])
def test_a_failover_may_repeat_a_delivery_only_before_its_confirmation(number):
    def check(asked_again):
        accepted = number, ACCEPT
        return check_queue([accepted, (*accepted, asked_again)], [accepted])

    assert check(0) == set()
    assert check(1) == check(2) == {Kind.COMMIT_REGRESSION}


@pytest.mark.parametrize("last", [(1, REJECT), (DELIVERY_LIMIT, RELEASE)])
def test_a_record_that_is_given_up_has_a_dead_letter(last):
    assert check_queue([last], [last], [0]) == set()
    assert check_queue([last], [last]) == {Kind.LOST_WRITE}


def test_an_accepted_record_has_no_dead_letter():
    assert check_queue([(1, ACCEPT)], [(1, ACCEPT)], [0]) == {Kind.COMMIT_REGRESSION}
