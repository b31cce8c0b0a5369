"""The versions of each API that the scenarios cover. They must include all that klamm lists."""

from collections.abc import Callable
from typing import Any

import pytest
from harness.schema import versions

VERSIONS = {
    "Produce": versions("0-13"),
    "Fetch": versions("4-18"),
    "ListOffsets": versions("1-11"),
    "Metadata": versions("0-13"),
    "OffsetCommit": versions("2-10"),
    "OffsetFetch": versions("1-10"),
    "FindCoordinator": versions("0-6"),
    "JoinGroup": versions("0-9"),
    "Heartbeat": versions("0-4"),
    "LeaveGroup": versions("0-5"),
    "SyncGroup": versions("0-5"),
    "DescribeGroups": versions("0-6"),
    "DeleteGroups": versions("0-3"),
    "OffsetDelete": versions("0"),
    "ConsumerGroupHeartbeat": versions("0-1"),
    "ConsumerGroupDescribe": versions("0-1"),
    "ListGroups": versions("0-5"),
    "ApiVersions": versions("0-5"),
    "CreateTopics": versions("2-7"),
    "DeleteTopics": versions("1-6"),
    "InitProducerId": versions("0-5"),
    "OffsetForLeaderEpoch": versions("2-4"),
    "DescribeConfigs": versions("1-4"),
    "CreatePartitions": versions("0-3"),
    "DescribeCluster": versions("0-2"),
    "DescribeLogDirs": versions("1-5"),
    "AlterReplicaLogDirs": versions("1-2"),
    "DeleteRecords": versions("0-2"),
    "AlterConfigs": versions("0-2"),
    "ListConfigResources": versions("0-1"),
    "ElectLeaders": versions("0-2"),
    "IncrementalAlterConfigs": versions("0-1"),
    "AlterPartitionReassignments": versions("0-1"),
    "ListPartitionReassignments": versions("0"),
    "DescribeQuorum": versions("0-2"),
    "UnregisterBroker": versions("0"),
    "UnregisterController": versions("0"),
    "UpdateFeatures": versions("0-2"),
    "DescribeTopicPartitions": versions("0"),
    "AddRaftVoter": versions("0-1"),
    "RemoveRaftVoter": versions("0"),
    "SaslHandshake": versions("0-1"),
    "SaslAuthenticate": versions("0-2"),
    "DescribeUserScramCredentials": versions("0"),
    "AlterUserScramCredentials": versions("0"),
    "CreateDelegationToken": versions("1-3"),
    "RenewDelegationToken": versions("1-2"),
    "ExpireDelegationToken": versions("1-2"),
    "DescribeDelegationToken": versions("1-3"),
    "DescribeAcls": versions("1-3"),
    "CreateAcls": versions("1-3"),
    "DeleteAcls": versions("1-3"),
    "DescribeClientQuotas": versions("0-1"),
    "AlterClientQuotas": versions("0-1"),
    "AddPartitionsToTxn": versions("0-5"),
    "AddOffsetsToTxn": versions("0-4"),
    "EndTxn": versions("0-5"),
    "WriteTxnMarkers": versions("1-2"),
    "TxnOffsetCommit": versions("0-6"),
    "DescribeProducers": versions("0"),
    "DescribeTransactions": versions("0"),
    "ListTransactions": versions("0-2"),
    "GetTelemetrySubscriptions": versions("0"),
    "PushTelemetry": versions("0"),
    "ShareGroupHeartbeat": versions("1"),
    "ShareGroupDescribe": versions("1"),
    "ShareFetch": versions("1-2"),
    "ShareAcknowledge": versions("1-2"),
    "DescribeShareGroupOffsets": versions("0-1"),
    "AlterShareGroupOffsets": versions("0"),
    "DeleteShareGroupOffsets": versions("0"),
    "InitializeShareGroupState": versions("0"),
    "ReadShareGroupState": versions("0"),
    "WriteShareGroupState": versions("0-1"),
    "DeleteShareGroupState": versions("0"),
    "ReadShareGroupStateSummary": versions("0-1"),
    "StreamsGroupHeartbeat": versions("0-1"),
    "StreamsGroupDescribe": versions("0-1"),
    "StreamsGroupTopologyDescriptionUpdate": versions("0"),
}

# The APIs that have a scenario for every version, among the modules imported so far.
SWEPT: set[str] = set()


def every_version(api: str) -> Callable[[Any], Any]:
    """Runs a scenario once for each `version` of the API. It fails unless it sends that version."""

    def decorate(scenario: Any) -> Any:
        SWEPT.add(api)
        scenario.sweeps = api
        return pytest.mark.parametrize("version", VERSIONS[api])(scenario)

    return decorate
