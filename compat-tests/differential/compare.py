"""Finds the differences between two decoded replies.

Everything counts, except what two correct brokers cannot agree on: which ids they made up, their
ports and directories, their clocks, positions in their own metadata logs, the wording of messages,
and the order of entries that carry their own names.
"""

import time
from collections import Counter
from typing import Any, NamedTuple

from harness.records import read_batches, read_records

from differential.ids import KINDS

MISSING = "<missing>"

# An entry of a list is known by the first of these sets of fields that it has.
IDENTITIES = [
    ("resource_type", "resource_name"),
    ("name",),
    ("topic",),
    ("topic_name",),
    ("topic_id",),
    ("partition_index",),
    ("partition",),
    ("partition_id",),
    ("index",),
    ("group_id",),
    ("client_id", "group_instance_id"),
    ("client_id",),
    ("metadata",),
    ("api_key",),
    ("node_id", "key"),
    ("transactional_id",),
    ("token_id",),
    ("subtopology_id",),
    ("producer_id", "coordinator_epoch"),
]
ORDERED = {"synonyms"}
PARTITION_LISTS = {"partitions", "partition_responses"}
CLOCKS = {
    "log_append_time_ms",
    "max_timestamp",
    "timestamp",
    "last_fetch_timestamp",
    "last_caught_up_timestamp",
    "last_timestamp",
    "transaction_start_time_ms",
}
# A delegation token's times outlast a scenario, or lie ahead. The brokers reckon them from their
# own clocks, so they agree only to within the time between their two replies.
TOKEN_TIMES = {
    f"{name}_timestamp{unit}" for name in ("issue", "expiry", "max") for unit in ("", "_ms")
}
TOKEN_EXPIRY = {"expiry_timestamp", "expiry_timestamp_ms"}
TOKEN_TOLERANCE_MS = 15_000
PLACES = {"port", "log_dir"}
# Each broker has its own figure for these, so only "known" and "unknown" (-1) differ.
OWN_FIGURES = {"finalized_features_epoch", "log_end_offset", "usable_bytes"}
OWN_FIGURES_OF_A_QUORUM = {"leader_epoch", "high_watermark"}
FREE_TEXT = {"error_message", "batch_index_error_message", "acknowledge_error_message"}
FREE_TEXT |= {"status_detail"}
# With these codes the message is all that tells a user what to change, so there has to be one:
# INVALID_PARTITIONS, _REPLICATION_FACTOR, _REPLICA_ASSIGNMENT, _CONFIG, _REQUEST and _RECORD.
NEEDS_EXPLAINING = {37, 38, 39, 40, 42, 87}


class Difference(NamedTuple):
    path: str
    expected: Any
    actual: Any
    # The innermost structs, the oracle's and the subject's, that hold the two values.
    within: tuple[dict, dict] | None = None


class Comparer:
    def __init__(self, ids, places):
        """`places` maps each port and directory of the oracle to the subject's."""
        self._ids = ids
        self._places = places
        self._started_ms = int(time.time() * 1000)

    def differences(self, expected, actual):
        return list(self._compare("", None, expected, actual))

    def _compare(self, path, field, expected, actual):
        if field == "records" and isinstance(expected, bytes) and isinstance(actual, bytes):
            expected, actual = decoded(expected), decoded(actual)
        if isinstance(expected, dict) and isinstance(actual, dict):
            yield from self._compare_structs(path, expected, actual)
        elif isinstance(expected, list) and isinstance(actual, list):
            yield from self._compare_lists(path, field, expected, actual)
        elif not self._same(field, expected, actual):
            yield Difference(path, expected, actual)

    def _compare_structs(self, path, expected, actual):
        if expected.keys() != actual.keys():
            yield Difference(path, expected, actual)
            return
        if "aborted_transactions" in expected:
            expected, actual = with_needed_aborts(expected), with_needed_aborts(actual)
        if "acquired_records" in expected:
            expected, actual = with_own_records(expected), with_own_records(actual)
        for field, value in expected.items():
            inner = f"{path}.{field}".lstrip(".")
            if field in OWN_FIGURES_OF_A_QUORUM and "current_voters" in expected:
                if (value > 0) != (actual[field] > 0):
                    yield Difference(inner, value, actual[field], (expected, actual))
            elif field in TOKEN_TIMES and expected.keys() & TOKEN_EXPIRY and value > 0:
                if abs(value - actual[field]) > TOKEN_TOLERANCE_MS:
                    yield Difference(inner, value, actual[field], (expected, actual))
            elif field not in FREE_TEXT:
                for found in self._compare(inner, field, value, actual[field]):
                    yield found._replace(within=found.within or (expected, actual))
            elif value and not actual[field] and actual.get("error_code") in NEEDS_EXPLAINING:
                yield Difference(inner, value, actual[field], (expected, actual))

    def _compare_lists(self, path, field, expected, actual):
        expected = label(field, expected, self._ids.translate)
        actual = label(field, actual, lambda value, _: value)
        for key in expected | actual:
            values = expected.get(key, MISSING), actual.get(key, MISSING)
            yield from self._compare(f"{path}[{key}]", None, *values)

    def _same(self, field, expected, actual):
        if field in KINDS:
            return self._ids.match(field, expected, actual)
        if field in PLACES and expected in self._places:
            return actual == self._places[expected]
        if field in OWN_FIGURES:
            return (expected < 0) == (actual < 0)
        if field in CLOCKS and self._is_now(expected):
            return self._is_now(actual)
        return expected == actual

    def _is_now(self, milliseconds):
        return self._started_ms <= milliseconds <= time.time() * 1000


def decoded(records):
    try:
        return read_batches(records)
    except Exception as error:  # Each codec has exceptions of its own.
        return f"unreadable ({error}): {records.hex()}"


def with_needed_aborts(partition):
    """A fetch may also list aborted transactions that have no batch in it."""
    if not partition["aborted_transactions"]:
        return partition
    last_offsets = {
        batch["producer_id"]: batch["base_offset"] for batch in read_batches(partition["records"])
    }
    needed = [
        each
        for each in partition["aborted_transactions"]
        if each["first_offset"] <= last_offsets.get(each["producer_id"], -1)
    ]
    return partition | {"aborted_transactions": needed}


def with_own_records(partition):
    """A share fetch may list its locks in any ranges, and add batches that it has no lock in."""
    counts = {
        offset: each["delivery_count"]
        for each in partition["acquired_records"]
        for offset in range(each["first_offset"], each["last_offset"] + 1)
    }
    own = [each for each in read_records(partition["records"] or b"") if each["offset"] in counts]
    return partition | {"acquired_records": str(counts), "records": own}


def label(field, entries, translate):
    """The entries of a list by their names, or by position where they have none."""
    labelled, seen = {}, Counter()
    for position, entry in enumerate(entries):
        identity = None if field in ORDERED else identity_of(entry)
        if field == "markers":
            identity = ("producer_id",)
        if identity is None:
            labelled[position] = entry
            continue
        key = ",".join(str(translate(entry[each], each))[:300] for each in identity)
        rest = entry.keys() - set(identity)
        if key in labelled and len(rest) == 1 and rest <= PARTITION_LISTS:
            # A reply may spread the partitions of one topic over several entries.
            (partitions,) = rest
            labelled[key] = entry | {partitions: labelled[key][partitions] + entry[partitions]}
            continue
        labelled[f"{key}#{seen[key]}" if seen[key] else key] = entry
        seen[key] += 1
    return labelled


def identity_of(entry):
    if not isinstance(entry, dict):
        return None
    if entry.get("name", "") is None and "topic_id" in entry:
        return ("topic_id",)
    return next((each for each in IDENTITIES if entry.keys() >= set(each)), None)
