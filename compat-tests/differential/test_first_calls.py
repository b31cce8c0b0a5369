"""Each API as the very first call to a new cluster, which has no topic and no coordinator yet.

The scenarios share brokers whose internal topics exist. Kafka takes seconds to start, so only
`--full` compares whole replies. The default run holds klamm to the error codes that Kafka gives.
"""

import pytest
from harness import calls, codes
from harness.broker import Broker
from harness.sasl import PLAIN
from harness.wire import Connection
from security.apis import ROWS, Row
from security.scene import Scene, error_codes

from differential.conftest import SETTINGS, launch, run_both
from differential.ids import Ids
from differential.versions import VERSIONS

COORDINATOR_LOAD_IN_PROGRESS, LOG_DIR_NOT_FOUND = 14, 57
RESOURCE_NOT_FOUND, UNKNOWN_TOPIC_ID, SHARE_SESSION_NOT_FOUND = 91, 100, 122

SOFTWARE = {"client_software_name": "test", "client_software_version": "1"}
REQUESTS = {
    str(row): row
    for row in [
        *ROWS,
        Row("ApiVersions", 0, lambda _: SOFTWARE),
        Row("SaslHandshake", 0, lambda _: {"mechanism": PLAIN}),
        Row("SaslAuthenticate", 0, lambda _: {"auth_bytes": b"early"}),
    ]
}

# fmt: off
ANSWERS_OF_KAFKA = {
    0: ["AlterClientQuotas", "AlterUserScramCredentials", "ApiVersions", "CreateTopics",
        "DescribeClientQuotas", "DescribeCluster", "DescribeLogDirs", "DescribeQuorum",
        "DescribeShareGroupOffsets", "GetTelemetrySubscriptions", "ListConfigResources",
        "ListGroups", "ListPartitionReassignments", "ListTransactions", "UpdateFeatures"],
    codes.UNKNOWN_TOPIC_OR_PARTITION: [
        "AddPartitionsToTxn", "AlterConfigs", "AlterPartitionReassignments", "CreatePartitions",
        "DeleteRecords", "DeleteTopics", "DescribeConfigs", "DescribeProducers",
        "DescribeTopicPartitions", "ElectLeaders", "IncrementalAlterConfigs", "ListOffsets",
        "Metadata", "Metadata that creates", "OffsetForLeaderEpoch", "WriteTxnMarkers"],
    codes.NOT_COORDINATOR: [
        "AddOffsetsToTxn", "AlterShareGroupOffsets", "ConsumerGroupDescribe",
        "ConsumerGroupHeartbeat", "DeleteGroups", "DeleteShareGroupOffsets",
        "DeleteShareGroupState", "DescribeGroups", "DescribeShareGroupOffsets of all",
        "DescribeTransactions", "EndTxn", "Heartbeat", "InitializeShareGroupState",
        "InitProducerId for transactions", "JoinGroup", "LeaveGroup", "OffsetDelete",
        "OffsetFetch", "ReadShareGroupState", "ReadShareGroupStateSummary", "ShareGroupDescribe",
        "ShareGroupHeartbeat", "StreamsGroupDescribe", "StreamsGroupHeartbeat", "SyncGroup",
        "WriteShareGroupState"],
    codes.COORDINATOR_NOT_AVAILABLE: ["FindCoordinator", "FindCoordinator of a transaction"],
    COORDINATOR_LOAD_IN_PROGRESS: ["InitProducerId"],
    UNKNOWN_TOPIC_ID: [
        "Fetch", "OffsetCommit", "Produce", "Produce in a transaction", "ShareFetch",
        "TxnOffsetCommit"],
    SHARE_SESSION_NOT_FOUND: ["ShareAcknowledge"],
    codes.UNSUPPORTED_VERSION: ["StreamsGroupTopologyDescriptionUpdate"],
    codes.SECURITY_DISABLED: ["CreateAcls", "DeleteAcls", "DescribeAcls"],
    codes.ILLEGAL_SASL_STATE: ["SaslAuthenticate", "SaslHandshake"],
    codes.DELEGATION_TOKEN_REQUEST_NOT_ALLOWED: [
        "CreateDelegationToken", "DescribeDelegationToken", "ExpireDelegationToken",
        "RenewDelegationToken"],
    RESOURCE_NOT_FOUND: ["DescribeUserScramCredentials"],
    LOG_DIR_NOT_FOUND: ["AlterReplicaLogDirs"],
    codes.BROKER_ID_NOT_REGISTERED: ["UnregisterBroker"],
    codes.CONTROLLER_ID_NOT_REGISTERED: ["UnregisterController"],
    codes.INVALID_REQUEST: ["AddRaftVoter", "PushTelemetry"],
    codes.VOTER_NOT_FOUND: ["RemoveRaftVoter"],
}
# fmt: on
CODE_OF = {name: code for code, names in ANSWERS_OF_KAFKA.items() for name in names}
# Kafka has the client ask again while it prepares. klamm prepares first, and then answers.
NOT_YET = {codes.COORDINATOR_NOT_AVAILABLE, COORDINATOR_LOAD_IN_PROGRESS}
# klamm's reply to the request that creates a topic already describes it.
SERVED_AT_ONCE = {"Metadata that creates"} | {it for it in CODE_OF if CODE_OF[it] in NOT_YET}
# Kafka lists this API, but serves it only with a plug-in.
BEYOND_KAFKA = {"StreamsGroupTopologyDescriptionUpdate": codes.NOT_COORDINATOR}
ANSWERS_OF_KLAMM = CODE_OF | dict.fromkeys(SERVED_AT_ONCE, 0) | BEYOND_KAFKA


def code_of_reply(caller, name):
    row = REQUESTS[name]
    reply = caller.call(row.api, max(row.versions), **row.request(Scene("first-")))
    (code,) = error_codes(reply) or {0}
    return code


@pytest.fixture
def brokers(request, tmp_path_factory):
    yield from run_both(request, tmp_path_factory, lambda *both: Broker(*both, SETTINGS), launch)


@pytest.fixture
def ids():
    return Ids()


def test_every_api_is_sent():
    assert {REQUESTS[name].api for name in CODE_OF} == set(VERSIONS)


@pytest.mark.parametrize("name", CODE_OF)
def test_the_error_code_is_that_of_a_new_kafka(new_broker, name):
    with Connection(new_broker(SETTINGS).start().port) as connection:
        assert code_of_reply(connection, name) == ANSWERS_OF_KLAMM[name]


@pytest.mark.full_only
@pytest.mark.parametrize("name", CODE_OF)
def test_the_whole_reply_is_that_of_a_new_kafka(pair, name):
    if CODE_OF[name] not in NOT_YET:
        assert code_of_reply(pair, name) == CODE_OF[name]
        return
    for broker in pair.brokers:
        if broker.kind == "kafka":
            with Connection(broker.port) as kafka:
                assert code_of_reply(kafka, name) == CODE_OF[name]
                calls.wait_until(lambda: code_of_reply(kafka, name) == 0, "Kafka to prepare")
    assert code_of_reply(pair, name) == 0
