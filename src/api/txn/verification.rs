//! Transaction verification (KIP-890): before a producer's first write of a transaction to a
//! partition, the partition's leader asks the transaction coordinator.
//!
//! A write that the coordinator does not know of would never get a marker. This hanging transaction
//! would hold back the last stable offset, and so every `read_committed` consumer, for good.
//!
//! Under transaction version 1 the producer has added the partition itself, and the leader only
//! verifies that. Under version 2 the leader's call adds it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::AddPartitionsToTxnRequest;
use kafka_protocol::messages::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use kafka_protocol::messages::add_partitions_to_txn_response::AddPartitionsToTxnTopicResult;

use super::add_partitions_to_txn::add;
use crate::api::Services;
use crate::api::convert::wire;
use crate::base::env::when_testing_without;
use crate::base::internal_topics::TRANSACTIONS_TOPIC;
use crate::base::types::{LeaderEpoch, Producer};
use crate::coordinator::txn::TransactionVersion;
use crate::partition::Partition;
use crate::storage::VerificationGuard;

const ADD_PARTITIONS_VERSION: i16 = 5;
/// Short, because verification is part of a request's first stage, and the connection's next
/// request waits for it.
const CALL_TIMEOUT: Duration = Duration::from_secs(3);

/// The producer that writes in a transaction.
pub(in crate::api) struct TxnProducer<'a> {
    /// Its transactional id.
    pub(in crate::api) id: &'a str,
    pub(in crate::api) producer: Producer,
    pub(in crate::api) version: TransactionVersion,
    /// Whether the version of its request has the error TRANSACTION_ABORTABLE.
    pub(in crate::api) knows_abortable: bool,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::api) enum VerificationError {
    /// The coordinator gave no usable answer. The client should try again.
    Unreachable,
    Refused(Code),
}

impl VerificationError {
    fn from_coordinator(error: Code, txn_producer: &TxnProducer<'_>) -> Self {
        match error {
            Code::ProducerFenced => Self::Refused(Code::InvalidProducerEpoch),
            Code::TransactionAbortable if !txn_producer.knows_abortable => {
                Self::Refused(Code::InvalidTxnState)
            }
            Code::TransactionAbortable
            | Code::InvalidProducerIdMapping
            | Code::InvalidRequest
            | Code::ConcurrentTransactions => Self::Refused(error),
            // The coordinator has moved or is loading, or has not yet heard of a new topic.
            _ => Self::Unreachable,
        }
    }
}

impl Services {
    /// Returns a result for each of `partitions`, which are given with their topic and index. The
    /// guard in it must be passed to the append.
    pub(in crate::api) async fn verify_partitions(
        &self,
        txn_producer: &TxnProducer<'_>,
        partitions: &[(Arc<str>, i32, Partition)],
    ) -> Vec<Result<VerificationGuard, VerificationError>> {
        let mut verifies = self.config.transactions.verifies_partitions;
        when_testing_without!(VerifyFirstAppend, { verifies = false });
        if txn_producer.version == TransactionVersion::V1 && !verifies {
            return vec![Ok(VerificationGuard::Waived); partitions.len()];
        }

        // A partition in which the transaction is open already needs no call. For the others, the
        // log end offset is taken before the call, so that the append can tell whether a marker has
        // ended the transaction meanwhile.
        let mut log_ends = Vec::with_capacity(partitions.len());
        let mut to_verify = Vec::new();
        for (topic, index, partition) in partitions {
            let log_end = partition.verification_start_offset(txn_producer.producer);
            if log_end.is_some() {
                let topic = AddPartitionsToTxnTopic::default().with_name(wire(topic));
                to_verify.push(topic.with_partitions(vec![*index]));
            }
            log_ends.push(log_end);
        }
        let (coordinator_epoch, answers) =
            self.ask_coordinator(txn_producer, to_verify).await.unwrap_or_default();
        let mut codes = BTreeMap::new();
        for topic in &answers {
            for answer in &topic.results_by_partition {
                codes.insert(
                    (topic.name.as_str(), answer.partition_index),
                    answer.partition_error_code,
                );
            }
        }

        let results =
            partitions.iter().zip(log_ends).map(|((topic, index, partition), log_end)| {
                let Some(log_end) = log_end else { return Ok(VerificationGuard::None) };
                let code = *codes.get(&(&**topic, *index)).ok_or(VerificationError::Unreachable)?;
                if let Some(error) = Code::try_from_code(code) {
                    return Err(VerificationError::from_coordinator(error, txn_producer));
                }
                if txn_producer.version == TransactionVersion::V2 {
                    return Ok(VerificationGuard::ByEpoch);
                }
                // A coordinator that has been replaced and does not know it yet may confirm a
                // transaction that its successor has ended.
                if partition.has_seen_later_coordinator(coordinator_epoch, txn_producer.producer) {
                    return Err(VerificationError::Unreachable);
                }
                Ok(VerificationGuard::Since(log_end))
            });
        results.collect()
    }

    /// Sends AddPartitionsToTxn to the producer's coordinator, which may be this broker. Returns
    /// the coordinator's epoch and its results, or `None` if there was nothing to ask or no answer.
    async fn ask_coordinator(
        &self,
        txn_producer: &TxnProducer<'_>,
        topics: Vec<AddPartitionsToTxnTopic>,
    ) -> Option<(LeaderEpoch, Vec<AddPartitionsToTxnTopicResult>)> {
        if topics.is_empty() {
            return None;
        }
        let image = self.partitions.view().image.clone();
        let index = self.transactions.partition_of(txn_producer.id)?;
        let state = image.topic(TRANSACTIONS_TOPIC)?.partition(index)?;
        let coordinator = state.leader?;
        let epoch = state.leader_epoch;
        let transaction = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(wire(txn_producer.id))
            .with_producer_id(txn_producer.producer.id.0.into())
            .with_producer_epoch(txn_producer.producer.epoch)
            .with_verify_only(txn_producer.version == TransactionVersion::V1)
            .with_topics(topics);
        if coordinator == self.config.node_id {
            let results = async { Some((epoch, add(self, &transaction, true).await.ok()?.await)) };
            return tokio::time::timeout(CALL_TIMEOUT, results).await.ok()?;
        }
        let request = AddPartitionsToTxnRequest::default().with_transactions(vec![transaction]);
        let response = self.broker_client.call(
            &image,
            coordinator,
            (&request, ADD_PARTITIONS_VERSION),
            CALL_TIMEOUT,
        );
        Some((epoch, response.await.ok()?.results_by_transaction.pop()?.topic_results))
    }
}
