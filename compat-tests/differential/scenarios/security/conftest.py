"""Replaces the suite's brokers. Here `pair.connect("alice")` logs in as that user."""

import pytest
from harness.acl_calls import AUTHORIZER, replace_acls
from harness.token_calls import TOKEN_KEY
from security.guarded import Guarded

from differential.conftest import run_both
from differential.deliberate import DELIBERATE, Deliberate
from differential.deliberate_security import SECURITY_DIFFERENCES
from differential.ids import Ids
from differential.pair import Pair

DELIBERATE.extend(Deliberate(*each) for each in SECURITY_DIFFERENCES)

SETTINGS = AUTHORIZER | TOKEN_KEY
# Lists in no order, whose entries `compare.py` cannot tell apart by a name.
UNORDERED = {"resources", "acls", "matching_acls", "entries", "entity", "values"}
UNORDERED |= {"credential_infos", "mechanisms", "transaction_states"}


def in_order(value, field=None):
    if isinstance(value, dict):
        return {name: in_order(each, name) for name, each in value.items()}
    if not isinstance(value, list):
        return value
    entries = [in_order(each) for each in value]
    if field in UNORDERED or any(isinstance(each, dict) and "user" in each for each in entries):
        entries.sort(key=sort_key)
    return entries


def sort_key(entry):
    if isinstance(entry, dict):
        return repr([each for name, each in entry.items() if not name.startswith("error")])
    return entry


class SecurePair(Pair):
    """It starts without ACLs."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.on_each(replace_acls)

    def judge(self, step, expected, actual):
        super().judge(step, *(in_order(self._own(step, each)) for each in (expected, actual)))

    def on_each(self, action):
        """Calls `action(connection)` as the administrator of each broker, and compares nothing."""
        for probe in self._probes:
            action(probe)

    def _own(self, step, reply):
        if step.api != "ListTransactions" or "outcome" in reply:
            return reply
        listed = reply["transaction_states"]
        own = [each for each in listed if each["transactional_id"].startswith(self.name(""))]
        return reply | {"transaction_states": own}


@pytest.fixture(scope="package")
def brokers(request, tmp_path_factory):
    yield from run_both(request, tmp_path_factory, lambda *both: Guarded(*both, SETTINGS))


@pytest.fixture(scope="package")
def ids():
    return Ids()


@pytest.fixture
def pair_class():
    return SecurePair
