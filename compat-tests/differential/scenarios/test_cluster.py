"""ApiVersions, DescribeCluster and FindCoordinator."""

from differential.versions import every_version


@every_version("ApiVersions")
def test_api_versions(pair, version):
    for name, release in [("a-client.9", "1.0-b"), ("", ""), ("a b", "1"), ("client", "-1")]:
        pair.call(
            "ApiVersions", version, client_software_name=name, client_software_version=release
        )


def test_api_versions_for_another_node(pair):
    software = {"client_software_name": "client", "client_software_version": "1"}
    ours = pair.call("DescribeCluster", 0)["cluster_id"]
    for cluster in (ours, None, "another", ""):
        for node in (1, -1, 2, -2):
            pair.call("ApiVersions", 5, cluster_id=cluster, node_id=node, **software)
    pair.call("ApiVersions", 5, cluster_id="another", node_id=1)


def test_api_versions_too_new(pair):
    pair.call("ApiVersions", 99)
    pair.call("Metadata", 1, topics=[])


@every_version("DescribeCluster")
def test_describe_cluster(pair, version):
    pair.call("DescribeCluster", version)
    pair.call("DescribeCluster", version, include_cluster_authorized_operations=True)
    pair.call("DescribeCluster", version, include_fenced_brokers=True)
    for endpoint_type in (0, 2, 3):
        pair.call("DescribeCluster", version, endpoint_type=endpoint_type)


@every_version("FindCoordinator")
def test_find_coordinator(pair, version):
    for keys in (["group"], [""], ["a", "b", "a"], ["ü" * 300]):
        pair.call("FindCoordinator", version, key=keys[0], coordinator_keys=keys)
    pair.call("FindCoordinator", version, key="group", coordinator_keys=[])
    pair.call("FindCoordinator", version, key="group", coordinator_keys=["group"], key_type=9)
    pair.call("FindCoordinator", version, key="share", coordinator_keys=["share"], key_type=2)
