"""docs/compatibility.md says what the broker, the tests and the last run of the suites say."""

import pytest
from harness.schema import api_key
from harness.wire import Connection

from upstream import page
from upstream.results import KINDS, SUITES, Results

pytestmark = pytest.mark.klamm_only


def test_the_page_is_up_to_date():
    assert page.FILE.read_text() == page.render(), "run scripts/upstream --page"


def test_its_apis_are_those_that_a_broker_lists(broker):
    with Connection(broker.port) as connection:
        listed = connection.call("ApiVersions", 0)["api_keys"]
    assert {api_key(api): versions for api, versions in page.api_table().items()} == {
        each["api_key"]: range(each["min_version"], each["max_version"] + 1) for each in listed
    }


def test_the_recorded_run_is_whole_and_has_no_unexplained_difference():
    results = Results()
    assert all(
        "passed" in results.outcomes[suite, kind].values() for suite in SUITES for kind in KINDS
    )
    assert [each for each in results.differences() if not each.reason] == []


def test_a_test_that_only_kafka_passes_is_a_difference(monkeypatch):
    monkeypatch.setattr("upstream.results.EXPLAINED", [("franz-go TestShare", "It has a reason.")])
    results = Results()
    results.outcomes.clear()
    on_kafka = dict.fromkeys(["both", "fails", "skips", "absent", "TestShareOne"], "passed")
    results.replace("franz-go", "kafka", on_kafka | {"neither": "failed"})
    results.replace("franz-go", "klamm", {"both": "passed", "fails": "failed", "skips": "skipped"})
    found = {each.test: bool(each.reason) for each in results.differences()}
    assert found == {"TestShareOne": True, "absent": False, "fails": False, "skips": False}
