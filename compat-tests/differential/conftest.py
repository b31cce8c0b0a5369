"""Starts the two brokers, and fails each scenario in which their replies differed."""

import contextlib
import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness.broker import LIGHT_JVM, Broker
from harness.calls import wait_for_coordinators
from harness.share import ONE_STATE_REPLICA, wait_for_share_coordinator
from harness.transactions import ONE_REPLICA, wait_for_transaction_coordinators
from harness.wire import Connection

from differential import report
from differential.configs import Defaults
from differential.ids import Ids
from differential.pair import Pair

SEEDS, FULL_SEEDS = 3, 40
SETTINGS = ONE_REPLICA | ONE_STATE_REPLICA
SETTINGS |= {
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "share.coordinator.state.topic.num.partitions": 1,
    "group.streams.initial.rebalance.delay.ms": 0,
    # Like klamm, Kafka then assigns as soon as a group has changed.
    **{f"group.{kind}.assignment.interval.ms": 0 for kind in ("consumer", "share", "streams")},
}

scenario_numbers = itertools.count()


def pytest_addoption(parser):
    parser.addoption("--kafka-twice", action="store_true", help="compare Kafka with a second Kafka")
    parser.addoption("--show-replies", action="store_true", help="print Kafka's replies")
    parser.addoption("--walk-seed", type=int, help="the only seed of the random walks")


def pytest_itemcollected(item):
    if item.path.is_relative_to(Path(__file__).parent):
        item.add_marker(pytest.mark.klamm_only)


def pytest_ignore_collect(collection_path, config):
    if collection_path.name == "test_coverage.py" and config.getoption("--kafka-twice"):
        return True  # It is about klamm's list of versions.


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("--walk-seed")
        seeds = range(FULL_SEEDS if metafunc.config.getoption("--full") else SEEDS)
        metafunc.parametrize("seed", seeds if chosen is None else [chosen], ids="seed{}".format)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    pair = pyfuncitem.funcargs.get("pair")
    try:
        result = yield
    except Exception as error:
        if pair and pair.failures:
            error.add_note(report.describe_failures(pair.failures, pair.brokers[1].kind))
        raise
    if pair:
        if pair.failures:
            text = report.describe_failures(pair.failures, pair.brokers[1].kind)
            pytest.fail(text, pytrace=False)
        assert pair.exercised, "the scenario compared nothing"
        if api := getattr(pyfuncitem.function, "sweeps", None):
            assert (api, pyfuncitem.funcargs["version"]) in pair.exercised
    return result


def launch(broker):
    if broker.kind == "kafka":
        # With a fixed list of voters, Kafka refuses every request to change them.
        del broker.settings["controller.quorum.voters"]
        broker.settings["controller.quorum.bootstrap.servers"] = broker.controller_address
    broker.start(LIGHT_JVM)


def start(broker):
    launch(broker)
    with Connection(broker.port) as connection:
        wait_for_coordinators(connection)
        wait_for_transaction_coordinators(connection)
        wait_for_share_coordinator(connection)


def run_both(request, tmp_path_factory, make, start=start):
    """The oracle and the subject, each from `make(kind, home)`."""
    subject = "kafka" if request.config.getoption("--kafka-twice") else "klamm"
    both = [make(kind, tmp_path_factory.mktemp(kind)) for kind in ("kafka", subject)]
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(start, both))
        yield both
    finally:
        for each in both:
            each.kill()
            shutil.rmtree(each.data, ignore_errors=True)


@pytest.fixture(scope="package")
def brokers(request, tmp_path_factory):
    yield from run_both(request, tmp_path_factory, lambda *both: Broker(*both, SETTINGS))


@pytest.fixture(scope="package")
def ids():
    return Ids()


@pytest.fixture
def pair_class():
    return Pair


@pytest.fixture
def pair(request, brokers, ids, pair_class):
    show_replies = request.config.getoption("--show-replies")
    made = pair_class(*brokers, ids, f"s{next(scenario_numbers)}", show_replies)
    with contextlib.closing(made):
        yield made


@pytest.fixture
def defaults(pair):
    made = Defaults(pair)
    yield made
    made.undo()
