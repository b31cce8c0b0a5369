//! The types that can be sent as a reply, and where each has its error codes.
//!
//! kafka-protocol has no common way to ask a reply for its errors, so the table below lists the
//! fields. With it, `klamm_request_errors_total` is counted in one place and not in each handler.

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::buf::ByteBufMut;
use kafka_protocol::protocol::{Decodable, Encodable};

use super::request::ReplyTo;

pub(crate) trait Reply: Encodable + Send + 'static {
    /// The first error code in the reply that is not 0.
    fn error(&self, reply_to: ReplyTo) -> Option<i16>;
}

/// A message that is encoded already, such as a reply from the controller.
pub(super) struct Encoded(pub(super) Bytes);

impl Encoded {
    pub(super) fn new(message: &impl Encodable, version: i16) -> anyhow::Result<Self> {
        let mut bytes = BytesMut::new();
        message.encode(&mut bytes, version)?;
        Ok(Self(bytes.freeze()))
    }
}

impl Encodable for Encoded {
    fn encode<B: ByteBufMut>(&self, out: &mut B, _: i16) -> anyhow::Result<()> {
        out.put_slice(&self.0);
        Ok(())
    }

    fn compute_size(&self, _: i16) -> anyhow::Result<usize> {
        Ok(self.0.len())
    }
}

macro_rules! first_error {
    ($item:ident: $code:ident) => { Some($item.$code).filter(|&code| code != 0) };
    ($item:ident: $list:ident $($rest:ident)+) => {
        $item.$list.iter().find_map(|item| first_error!(item: $($rest)+))
    };
}

/// Each entry is an API, the type of its reply, and the paths to its error codes. Every part of a
/// path but the last is a list.
macro_rules! replies {
    ($($api:ident $reply:ident: $($($field:ident).+),+;)*) => {
        $(impl Reply for $reply {
            fn error(&self, _: ReplyTo) -> Option<i16> {
                let reply = self;
                None$(.or_else(|| first_error!(reply: $($field)+)))+
            }
        })*

        impl Reply for Encoded {
            fn error(&self, reply_to: ReplyTo) -> Option<i16> {
                let bytes = &mut self.0.clone();
                let version = reply_to.version;
                match reply_to.api {
                    $(ApiKey::$api => $reply::decode(bytes, version).ok()?.error(reply_to),)*
                    _ => None,
                }
            }
        }

        #[cfg(test)]
        const KNOWN: &[ApiKey] = &[$(ApiKey::$api),*];

        #[cfg(test)]
        pub(super) fn encoded_default(api: ApiKey, version: i16) -> Bytes {
            match api {
                $(ApiKey::$api => Encoded::new(&$reply::default(), version).unwrap().0,)*
                _ => unreachable!("{api:?} is not served"),
            }
        }

        #[cfg(test)]
        pub(super) fn debug_decoded(api: ApiKey, version: i16, mut body: Bytes) -> String {
            match api {
                $(ApiKey::$api => format!("{:?}", $reply::decode(&mut body, version).ok()),)*
                _ => unreachable!("{api:?} is not served"),
            }
        }
    };
}

replies! {
    Produce ProduceResponse: responses.partition_responses.error_code;
    Fetch FetchResponse: error_code, responses.partitions.error_code;
    ListOffsets ListOffsetsResponse: topics.partitions.error_code;
    Metadata MetadataResponse: error_code, topics.error_code, topics.partitions.error_code;
    OffsetCommit OffsetCommitResponse: topics.partitions.error_code;
    OffsetFetch OffsetFetchResponse:
        error_code,
        topics.partitions.error_code,
        groups.error_code,
        groups.topics.partitions.error_code;
    FindCoordinator FindCoordinatorResponse: error_code, coordinators.error_code;
    JoinGroup JoinGroupResponse: error_code;
    Heartbeat HeartbeatResponse: error_code;
    LeaveGroup LeaveGroupResponse: error_code, members.error_code;
    SyncGroup SyncGroupResponse: error_code;
    DescribeGroups DescribeGroupsResponse: groups.error_code;
    DeleteGroups DeleteGroupsResponse: results.error_code;
    OffsetDelete OffsetDeleteResponse: error_code, topics.partitions.error_code;
    ConsumerGroupHeartbeat ConsumerGroupHeartbeatResponse: error_code;
    ConsumerGroupDescribe ConsumerGroupDescribeResponse: groups.error_code;
    ListGroups ListGroupsResponse: error_code;
    ApiVersions ApiVersionsResponse: error_code;
    CreateTopics CreateTopicsResponse: topics.error_code;
    DeleteTopics DeleteTopicsResponse: responses.error_code;
    DeleteRecords DeleteRecordsResponse: topics.partitions.error_code;
    InitProducerId InitProducerIdResponse: error_code;
    OffsetForLeaderEpoch OffsetForLeaderEpochResponse: topics.partitions.error_code;
    AddPartitionsToTxn AddPartitionsToTxnResponse:
        error_code,
        results_by_transaction.topic_results.results_by_partition.partition_error_code,
        results_by_topic_v3_and_below.results_by_partition.partition_error_code;
    AddOffsetsToTxn AddOffsetsToTxnResponse: error_code;
    EndTxn EndTxnResponse: error_code;
    WriteTxnMarkers WriteTxnMarkersResponse: markers.topics.partitions.error_code;
    TxnOffsetCommit TxnOffsetCommitResponse: topics.partitions.error_code;
    DescribeProducers DescribeProducersResponse: topics.partitions.error_code;
    DescribeTransactions DescribeTransactionsResponse: transaction_states.error_code;
    ListTransactions ListTransactionsResponse: error_code;
    DescribeConfigs DescribeConfigsResponse: results.error_code;
    AlterConfigs AlterConfigsResponse: responses.error_code;
    ListConfigResources ListConfigResourcesResponse: error_code;
    AlterReplicaLogDirs AlterReplicaLogDirsResponse: results.partitions.error_code;
    DescribeLogDirs DescribeLogDirsResponse: error_code, results.error_code;
    CreatePartitions CreatePartitionsResponse: results.error_code;
    ElectLeaders ElectLeadersResponse:
        error_code,
        replica_election_results.partition_result.error_code;
    IncrementalAlterConfigs IncrementalAlterConfigsResponse: responses.error_code;
    AlterPartitionReassignments AlterPartitionReassignmentsResponse:
        error_code,
        responses.partitions.error_code;
    ListPartitionReassignments ListPartitionReassignmentsResponse: error_code;
    DescribeQuorum DescribeQuorumResponse: error_code, topics.partitions.error_code;
    DescribeCluster DescribeClusterResponse: error_code;
    UnregisterBroker UnregisterBrokerResponse: error_code;
    UnregisterController UnregisterControllerResponse: error_code;
    UpdateFeatures UpdateFeaturesResponse: error_code;
    DescribeTopicPartitions DescribeTopicPartitionsResponse:
        topics.error_code,
        topics.partitions.error_code;
    AddRaftVoter AddRaftVoterResponse: error_code;
    RemoveRaftVoter RemoveRaftVoterResponse: error_code;
    SaslHandshake SaslHandshakeResponse: error_code;
    SaslAuthenticate SaslAuthenticateResponse: error_code;
    DescribeAcls DescribeAclsResponse: error_code;
    CreateAcls CreateAclsResponse: results.error_code;
    DeleteAcls DeleteAclsResponse:
        filter_results.error_code,
        filter_results.matching_acls.error_code;
    DescribeClientQuotas DescribeClientQuotasResponse: error_code;
    AlterClientQuotas AlterClientQuotasResponse: entries.error_code;
    DescribeUserScramCredentials DescribeUserScramCredentialsResponse:
        error_code,
        results.error_code;
    AlterUserScramCredentials AlterUserScramCredentialsResponse: results.error_code;
    CreateDelegationToken CreateDelegationTokenResponse: error_code;
    RenewDelegationToken RenewDelegationTokenResponse: error_code;
    ExpireDelegationToken ExpireDelegationTokenResponse: error_code;
    DescribeDelegationToken DescribeDelegationTokenResponse: error_code;
    GetTelemetrySubscriptions GetTelemetrySubscriptionsResponse: error_code;
    PushTelemetry PushTelemetryResponse: error_code;
    StreamsGroupHeartbeat StreamsGroupHeartbeatResponse: error_code;
    StreamsGroupDescribe StreamsGroupDescribeResponse: groups.error_code;
    StreamsGroupTopologyDescriptionUpdate StreamsGroupTopologyDescriptionUpdateResponse: error_code;
    ShareGroupHeartbeat ShareGroupHeartbeatResponse: error_code;
    ShareGroupDescribe ShareGroupDescribeResponse: groups.error_code;
    ShareFetch ShareFetchResponse:
        error_code,
        responses.partitions.error_code,
        responses.partitions.acknowledge_error_code;
    ShareAcknowledge ShareAcknowledgeResponse: error_code, responses.partitions.error_code;
    DescribeShareGroupOffsets DescribeShareGroupOffsetsResponse:
        groups.error_code,
        groups.topics.partitions.error_code;
    AlterShareGroupOffsets AlterShareGroupOffsetsResponse:
        error_code,
        responses.partitions.error_code;
    DeleteShareGroupOffsets DeleteShareGroupOffsetsResponse: error_code, responses.error_code;
    InitializeShareGroupState InitializeShareGroupStateResponse: results.partitions.error_code;
    ReadShareGroupState ReadShareGroupStateResponse: results.partitions.error_code;
    WriteShareGroupState WriteShareGroupStateResponse: results.partitions.error_code;
    DeleteShareGroupState DeleteShareGroupStateResponse: results.partitions.error_code;
    ReadShareGroupStateSummary ReadShareGroupStateSummaryResponse: results.partitions.error_code;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::table::APIS;

    #[test]
    fn the_errors_of_every_api_are_counted() {
        for api in APIS {
            assert!(KNOWN.contains(&api.key), "{}", api.name);
        }
    }

    #[test]
    fn an_error_is_found_in_an_encoded_reply() {
        let result = create_topics_response::CreatableTopicResult::default();
        let results = vec![result.clone(), result.with_error_code(36)];
        let reply = Encoded::new(&CreateTopicsResponse::default().with_topics(results), 7).unwrap();
        assert_eq!(
            reply.error(ReplyTo { api: ApiKey::CreateTopics, version: 7, correlation_id: 0 }),
            Some(36)
        );
    }

    /// Fails when a new release of the crate drops a version that the table still lists.
    #[test]
    fn every_listed_version_is_one_that_the_crate_knows() {
        for api in APIS {
            let known = api.key.valid_versions();
            let first = if api.key == ApiKey::Produce { 3 } else { *api.versions.start() };
            assert!(known.min == first && *api.versions.end() <= known.max, "{}", api.name);
        }
    }
}
