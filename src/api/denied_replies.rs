//! The reply to a request that ACLs deny as a whole, in the shape that Kafka gives it. Every API
//! with an `[all ...]` list in the table needs an entry here.

use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Request, StrBytes};

use super::errors::KafkaError;
use super::reply::Encoded;
use crate::cluster::access::{Access, Need, Resource};
use crate::cluster::metadata::{CLUSTER_NAME, ResourceType};

pub(super) trait Deniable: Request {
    /// The one resource of this kind that the request is about.
    fn resource_name(&self, kind: ResourceType) -> Option<&str>;

    fn denied_reply(&self, code: i16, message: Option<StrBytes>, version: i16) -> Self::Response;
}

/// Checks a row's `[all ...]` list. Returns the reply to send if the request is denied.
pub(super) fn authorize<Q: Deniable>(
    access: &Access,
    needs: &[Need],
    request: &Q,
    version: i16,
) -> anyhow::Result<Option<Encoded>> {
    if !access.uses_acls() {
        return Ok(None);
    }
    for &(operation, kind) in needs {
        let name = if kind == ResourceType::Cluster {
            Some(CLUSTER_NAME)
        } else {
            request.resource_name(kind)
        };
        let name = name.ok_or_else(|| anyhow::anyhow!("it names no {kind:?}"))?;
        if let Err(denied) = access.check(operation, Resource(kind, name)) {
            return Encoded::new(
                &request.denied_reply(denied.code(), denied.message(), version),
                version,
            )
            .map(Some);
        }
    }
    Ok(None)
}

/// A struct with these fields, and the defaults of the rest. kafka-protocol's structs are
/// non-exhaustive, so they have no literals.
macro_rules! new {
    ($type:ty { $($field:ident: $value:expr),* $(,)? }) => {{
        let mut made = <$type>::default();
        $(made.$field = $value;)*
        made
    }};
}

/// The topics of a commit's reply, with one code for all their partitions.
macro_rules! each_partition {
    ($request:ident, $code:ident, $module:ident::{$topic:ident, $partition:ident}) => {
        each(&$request.topics, |topic| {
            new!($module::$topic {
                name: topic.name.clone(),
                topic_id: topic.topic_id,
                partitions: each(&topic.partitions, |partition| {
                    new!($module::$partition {
                        partition_index: partition.partition_index,
                        error_code: $code,
                    })
                }),
            })
        })
    };
}

/// Each entry is a request's type, the fields that name its ACL resources, and the fields of its
/// reply.
macro_rules! denied_replies {
    (
        |$request:ident, $code:ident, $message:ident, $version:ident|
        $($type:ident($($kind:ident: $resource_name:ident),*) $fields:tt)*
    ) => {$(
        #[allow(unused_variables)]
        impl Deniable for $type {
            fn resource_name(&self, kind: ResourceType) -> Option<&str> {
                $(if kind == ResourceType::$kind {
                    return Some(&self.$resource_name);
                })*
                None
            }

            fn denied_reply(&self, $code: i16, $message: Option<StrBytes>, $version: i16) -> Self::Response {
                let $request = self;
                new!(Self::Response $fields)
            }
        }
    )*};
}

fn each<T, U>(items: &[T], answer: impl FnMut(&T) -> U) -> Vec<U> {
    items.iter().map(answer).collect()
}

denied_replies! {
    |request, code, message, version|

    JoinGroupRequest(Group: group_id) {
        error_code: code,
        protocol_name: (version < 7).then(Default::default),
    }
    HeartbeatRequest(Group: group_id) { error_code: code }
    LeaveGroupRequest(Group: group_id) { error_code: code }
    SyncGroupRequest(Group: group_id) { error_code: code }
    ConsumerGroupHeartbeatRequest(Group: group_id) { error_code: code }
    StreamsGroupHeartbeatRequest(Group: group_id) { error_code: code }
    StreamsGroupTopologyDescriptionUpdateRequest(Group: group_id) { error_code: code }
    ShareGroupHeartbeatRequest(Group: group_id) { error_code: code }
    AlterShareGroupOffsetsRequest(Group: group_id) { error_code: code, error_message: message }
    DeleteShareGroupOffsetsRequest(Group: group_id) { error_code: code, error_message: message }
    OffsetDeleteRequest(Group: group_id) { error_code: code }
    OffsetCommitRequest(Group: group_id) {
        topics: each_partition!(request, code, offset_commit_response::{
            OffsetCommitResponseTopic, OffsetCommitResponsePartition
        }),
    }

    AddOffsetsToTxnRequest(TransactionalId: transactional_id, Group: group_id) { error_code: code }
    EndTxnRequest(TransactionalId: transactional_id) { error_code: code }
    TxnOffsetCommitRequest(TransactionalId: transactional_id, Group: group_id) {
        topics: each_partition!(request, code, txn_offset_commit_response::{
            TxnOffsetCommitResponseTopic, TxnOffsetCommitResponsePartition
        }),
    }

    ListConfigResourcesRequest() { error_code: code }
    DescribeLogDirsRequest() { error_code: code }
    ListPartitionReassignmentsRequest() { error_code: code, error_message: message }
    DescribeQuorumRequest() { error_code: code, error_message: message }
    UnregisterBrokerRequest() { error_code: code, error_message: message }
    UnregisterControllerRequest() { error_code: code, error_message: message }
    UpdateFeaturesRequest() { error_code: code, error_message: message }
    AddRaftVoterRequest() { error_code: code, error_message: message }
    RemoveRaftVoterRequest() { error_code: code, error_message: message }
    AlterReplicaLogDirsRequest() {
        results: request.dirs.iter().flat_map(|dir| each(&dir.topics, |topic| {
            new!(alter_replica_log_dirs_response::AlterReplicaLogDirTopicResult {
                topic_name: topic.name.clone(),
                partitions: each(&topic.partitions, |&index| {
                    new!(alter_replica_log_dirs_response::AlterReplicaLogDirPartitionResult {
                        partition_index: index,
                        error_code: code,
                    })
                }),
            })
        })).collect(),
    }
    ElectLeadersRequest() {
        error_code: if version >= 1 { code } else { 0 },
        replica_election_results: each(request.topic_partitions.as_deref().unwrap_or_default(), |topic| {
            new!(elect_leaders_response::ReplicaElectionResult {
                topic: topic.topic.clone(),
                partition_result: each(&topic.partitions, |&index| new!(elect_leaders_response::PartitionResult {
                    partition_id: index,
                    error_code: code,
                    error_message: message.clone(),
                })),
            })
        }),
    }
    AlterPartitionReassignmentsRequest() {
        error_code: code,
        error_message: message.clone(),
        responses: each(&request.topics, |topic| {
            new!(alter_partition_reassignments_response::ReassignableTopicResponse {
                name: topic.name.clone(),
                partitions: each(&topic.partitions, |partition| {
                    new!(alter_partition_reassignments_response::ReassignablePartitionResponse {
                        partition_index: partition.partition_index,
                        error_code: code,
                        error_message: message.clone(),
                    })
                }),
            })
        }),
    }

    DescribeAclsRequest() { error_code: code, error_message: message }
    CreateAclsRequest() {
        results: each(&request.creations, |_| new!(create_acls_response::AclCreationResult {
            error_code: code,
            error_message: message.clone(),
        })),
    }
    DeleteAclsRequest() {
        filter_results: each(&request.filters, |_| new!(delete_acls_response::DeleteAclsFilterResult {
            error_code: code,
            error_message: message.clone(),
        })),
    }
    DescribeClientQuotasRequest() { error_code: code, error_message: message, entries: None }
    AlterClientQuotasRequest() {
        entries: each(&request.entries, |entry| {
            super::security::alter_client_quotas::answer(entry, code, message.clone())
        }),
    }
    DescribeUserScramCredentialsRequest() {
        error_code: code,
        error_message: message.clone(),
        results: each(request.users.as_deref().unwrap_or_default(), |_| {
            new!(describe_user_scram_credentials_response::DescribeUserScramCredentialsResult {
                error_code: code,
                error_message: message.clone(),
            })
        }),
    }
    AlterUserScramCredentialsRequest() {
        results: super::security::alter_user_scram_credentials::users(request).map(|(user, _)| {
            new!(alter_user_scram_credentials_response::AlterUserScramCredentialsResult {
                user: user.clone(),
                error_code: code,
                error_message: message.clone(),
            })
        }).collect(),
    }
}
