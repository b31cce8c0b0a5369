"""The short form of what `scripts/chaos` does at length."""

import shutil

import pytest
from durability.history import Kind, summary

from chaos import soak, storm
from chaos.faults import FAULTS

pytestmark = pytest.mark.klamm_only


@pytest.fixture
def home(tmp_path):
    print(f"The nodes' logs are in {tmp_path}")
    yield tmp_path
    for disk in tmp_path.glob("*/disk*"):
        shutil.rmtree(disk)


@pytest.fixture
def seed(random):
    return random.getrandbits(32)


def test_mixed_faults(home, seed):
    outcome = storm.run(home, seed, list(FAULTS), strikes=9)
    assert not outcome.anomalies, summary(outcome.anomalies)
    assert outcome.faults.total() >= 9


def test_power_cuts_of_the_whole_cluster(home, seed):
    outcome = storm.run(home, seed, ["blackout"], strikes=4)
    assert not outcome.anomalies, summary(outcome.anomalies)
    assert outcome.faults == {"blackout": 4}


def test_with_syncs_off_they_lose_records(home, seed):
    outcome = storm.run(home, seed, ["blackout"], strikes=2, syncs=False)
    assert {Kind.LOST_WRITE, Kind.UNSEEN_WRITE} & {each.kind for each in outcome.anomalies}


def test_a_short_soak(home, seed):
    assert soak.run(home, seed, 30) == []
