"""The variable CLUSTER_ID, with which the images format their directories."""

import pytest

pytestmark = pytest.mark.klamm_only

OURS, OTHER = "q1Sh-9_ISia_zwGINzRvyQ", "AAAAAAAAAAAAAAAAAAAABw"


def test_it_names_a_new_cluster_and_keeps_strangers_out(new_cluster):
    cluster = new_cluster(combined=1, brokers=1)
    first, second = cluster.brokers

    def cluster_id():
        with first.connect() as connection:
            return connection.call("Metadata", 12, topics=[])["cluster_id"]

    first.start({"CLUSTER_ID": OURS})
    assert cluster_id() == OURS
    second.spawn({"CLUSTER_ID": OTHER})
    assert second.wait_for_exit() == 1 and f"has the id {OURS}" in second.output()
    second.start({"CLUSTER_ID": OURS})

    # Directories that are in use keep their cluster.
    first.stop()
    first.start({"CLUSTER_ID": OTHER})
    assert cluster_id() == OURS
