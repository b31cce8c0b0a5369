//! TxnOffsetCommit. v3 names the member that the offsets are for (KIP-447), v4 adds
//! TRANSACTION_ABORTABLE, and v5 belongs to transaction version 2 (KIP-890). v6 names topics by id,
//! and tells a missing group and a stale member epoch from a wrong generation (KIP-1319).

use std::iter::repeat;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};

use super::coordinator_calls::{producer, transactional_id};
use super::verification::{TxnProducer, VerificationError};
use crate::api::convert::{caller, name};
use crate::api::errors::{KafkaError, error_code};
use crate::api::group::offset_lists::{fill_in_codes, take_offsets};
use crate::api::request::{HandlerResult, Request};
use crate::base::internal_topics::OFFSETS_TOPIC;
use crate::cluster::access::Access;
use crate::coordinator::group::{CommitKind, CommitRequest, GroupError, Groups};
use crate::coordinator::txn::TransactionVersion;
use crate::storage::VerificationGuard;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: TxnOffsetCommitRequest,
) -> HandlerResult {
    let mut response = TxnOffsetCommitResponse::default();
    let version = cx.version();
    let by_id = version >= 6;
    let offsets = take_offsets!(cx, access, request, by_id, None, response);
    if offsets.is_empty() {
        return cx.reply(response);
    }

    let commit = CommitRequest {
        group: name(&request.group_id)?,
        caller: caller(&request.member_id, &request.group_instance_id)?,
        generation: request.generation_id_or_member_epoch,
        kind: CommitKind::Transactional,
        offsets,
    };
    let txn_producer = TxnProducer {
        id: &transactional_id(&request.transactional_id)?,
        producer: producer(request.producer_id, request.producer_epoch),
        version: if version >= 5 { TransactionVersion::V2 } else { TransactionVersion::V1 },
        knows_abortable: version >= 4,
    };
    let groups = &cx.services.groups;
    let answer = match verify(&cx, &txn_producer, groups.partition_of(&commit.group)).await {
        Ok((index, guard)) => {
            let commit = |groups: &mut Groups, step: &mut _| groups.commit(step, commit);
            groups.ask_in_transaction(index, txn_producer.producer, guard, commit).await
        }
        Err(code) => {
            fill_in_codes!(response, repeat(code.code()));
            return cx.reply(response);
        }
    };
    cx.reply_later(async move {
        match answer.result().await {
            Ok(results) => fill_in_codes!(response, results.iter().map(error_code)),
            Err(GroupError::GroupNotFound | GroupError::StaleEpoch) if version < 6 => {
                fill_in_codes!(response, repeat(GroupError::IllegalGeneration.code()))
            }
            Err(error) => fill_in_codes!(response, repeat(error.code())),
        }
        response
    })
}

/// Verifies the group's partition of `__consumer_offsets` with the transaction coordinator, as a
/// Produce does for its partitions. Returns its index, and the guard for the append.
async fn verify(
    cx: &Request<'_>,
    txn_producer: &TxnProducer<'_>,
    index: Option<i32>,
) -> Result<(i32, VerificationGuard), Code> {
    if txn_producer.producer.id.0 < 0 || txn_producer.producer.epoch < 0 {
        return Err(Code::InvalidProducerIdMapping);
    }
    let index = index.ok_or(Code::NotCoordinator)?;
    let partition =
        cx.services.partitions.view().leader_by_name(OFFSETS_TOPIC, index, None).cloned();
    let target = (OFFSETS_TOPIC.into(), index, partition.map_err(|_| Code::NotCoordinator)?);
    let verified = cx.services.verify_partitions(txn_producer, &[target]).await[0];
    verified.map(|guard| (index, guard)).map_err(|error| match error {
        VerificationError::Refused(code) => code,
        // Clients this old do not retry COORDINATOR_LOAD_IN_PROGRESS here.
        VerificationError::Unreachable if cx.version() < 2 => Code::CoordinatorNotAvailable,
        VerificationError::Unreachable => Code::CoordinatorLoadInProgress,
    })
}
