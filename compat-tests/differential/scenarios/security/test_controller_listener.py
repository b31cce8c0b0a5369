"""The admin APIs on a controller's listener (KIP-919)."""

import pytest
from security.apis import ROWS
from security.guarded import wait_for_transactions
from security.scene import Scene

from differential.versions import VERSIONS

# Kafka's controllers replicate their log with Fetch.
NOT_COMPARED = {"Fetch"}
# They list these too, and fail them with UNKNOWN_SERVER_ERROR.
NOT_COMPARED |= {"DescribeDelegationToken", "DescribeUserScramCredentials"}


@pytest.mark.parametrize("version", VERSIONS["DescribeCluster"])
def test_describe_cluster(pair, version):
    controllers = pair.connect_to_controllers()
    for endpoint_type in range(4):
        for asks in False, True:
            options = {
                "include_cluster_authorized_operations": asks,
                "include_fenced_brokers": asks,
            }
            controllers.call("DescribeCluster", version, endpoint_type=endpoint_type, **options)


def test_api_versions(pair):
    controllers = pair.connect_to_controllers()
    software = {"client_software_name": "client", "client_software_version": "1"}
    for version in [*VERSIONS["ApiVersions"], 99]:
        controllers.call("ApiVersions", version, **software)
    for cluster, node in ("another", 2), ("another", -1), (None, 1):
        controllers.call("ApiVersions", 5, cluster_id=cluster, node_id=node, **software)


def test_every_api_is_served_or_closes_the_connection(pair):
    pair.on_each(wait_for_transactions)
    scene, controllers = Scene(pair.name("")).create(pair), pair.connect_to_controllers()
    for row in ROWS:
        if row.api not in NOT_COMPARED:
            controllers.call(row.api, row.versions[-1], **row.request(scene))
