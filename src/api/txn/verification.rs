//! Asks a producer's coordinator before a write opens a transaction in a partition (KIP-890).
//!
//! A transaction that its coordinator does not know of would get no marker, and would hold up
//! every `read_committed` consumer for good.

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
use crate::base::env::Rule;
use crate::base::types::{LeaderEpoch, Producer, TRANSACTIONS_TOPIC};
use crate::coordinator::txn::TransactionVersion;
use crate::partition::Partition;
use crate::storage::VerificationGuard;

const VERSION: i16 = 5;
/// The connection's next request waits meanwhile.
const CALL_TIMEOUT: Duration = Duration::from_secs(3);

/// Who writes in a transaction.
pub(in crate::api) struct TxnProducer<'a> {
    pub(in crate::api) id: &'a str,
    pub(in crate::api) producer: Producer,
    pub(in crate::api) version: TransactionVersion,
    /// Whether its version of the API has TRANSACTION_ABORTABLE.
    pub(in crate::api) knows_abortable: bool,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::api) enum VerificationError {
    /// The coordinator gave no answer that counts. The client should try again.
    Unreachable,
    Refused(Code),
}

impl Services {
    /// Returns a result for each of `partitions`. Under the second protocol this also adds them.
    pub(in crate::api) async fn verify_partitions(
        &self,
        txn_producer: &TxnProducer<'_>,
        partitions: &[(Arc<str>, i32, Partition)],
    ) -> Vec<Result<VerificationGuard, VerificationError>> {
        let verifies =
            self.config.transactions.verifies_partitions && Rule::VerifyFirstAppend.holds();
        if txn_producer.version == TransactionVersion::V1 && !verifies {
            return vec![Ok(VerificationGuard::Waived); partitions.len()];
        }
        let ends: Vec<_> =
            partitions.iter().map(|(_, _, it)| it.end_unless_open(txn_producer.producer)).collect();
        let unopened = partitions.iter().zip(&ends).filter(|(_, end)| end.is_some());
        let topics = unopened.map(|((topic, index, _), _)| {
            AddPartitionsToTxnTopic::default().with_name(wire(topic)).with_partitions(vec![*index])
        });
        let (epoch, answers) =
            self.ask_coordinator(txn_producer, topics.collect()).await.unwrap_or_default();
        let mut codes = BTreeMap::new();
        for topic in &answers {
            for answer in &topic.results_by_partition {
                codes.insert(
                    (topic.name.as_str(), answer.partition_index),
                    answer.partition_error_code,
                );
            }
        }

        let judge = |((topic, index, partition), end): (&(Arc<str>, i32, Partition), _)| {
            let Some(end) = end else { return Ok(VerificationGuard::None) };
            let code = *codes.get(&(&**topic, *index)).ok_or(VerificationError::Unreachable)?;
            match Code::try_from_code(code) {
                None if txn_producer.version == TransactionVersion::V2 => {
                    Ok(VerificationGuard::ByEpoch)
                }
                // A coordinator that does not know that it is deposed may vouch for a transaction
                // that has ended.
                None if partition.knows_successor_of(epoch, txn_producer.producer) => {
                    Err(VerificationError::Unreachable)
                }
                None => Ok(VerificationGuard::Since(end)),
                Some(Code::ProducerFenced) => {
                    Err(VerificationError::Refused(Code::InvalidProducerEpoch))
                }
                Some(Code::TransactionAbortable) if !txn_producer.knows_abortable => {
                    Err(VerificationError::Refused(Code::InvalidTxnState))
                }
                Some(
                    code @ (Code::TransactionAbortable
                    | Code::InvalidProducerIdMapping
                    | Code::InvalidRequest
                    | Code::ConcurrentTransactions),
                ) => Err(VerificationError::Refused(code)),
                // It may also lack a topic that is new.
                Some(_) => Err(VerificationError::Unreachable),
            }
        };
        partitions.iter().zip(ends).map(judge).collect()
    }

    /// Also returns the epoch of the coordinator.
    async fn ask_coordinator(
        &self,
        txn_producer: &TxnProducer<'_>,
        topics: Vec<AddPartitionsToTxnTopic>,
    ) -> Option<(LeaderEpoch, Vec<AddPartitionsToTxnTopicResult>)> {
        topics.first()?;
        let image = self.partitions.view().image.clone();
        let index = self.transactions.partition_of(txn_producer.id)?;
        let home = image.topic(TRANSACTIONS_TOPIC)?.partition(index)?;
        let (coordinator, epoch) = (home.leader?, home.leader_epoch);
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
        let response =
            self.broker_client.call(&image, coordinator, (&request, VERSION), CALL_TIMEOUT);
        Some((epoch, response.await.ok()?.results_by_transaction.pop()?.topic_results))
    }
}
