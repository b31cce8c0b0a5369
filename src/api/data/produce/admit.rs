//! The first stage of a Produce, in its three steps: [`admit_all`] checks each batch,
//! [`verify_all`] asks the transaction coordinator, and [`append`] queues the batches in their
//! logs.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError as Code;
use tokio::time::Instant;

use super::reordering::{ReorderingGuard, SentBatch};
use super::{ACKS_ALL, PerPartition, ProduceError, RecordsByTopic};
use crate::api::errors::HandlerError;
use crate::api::request::Request;
use crate::api::txn::verification::{TxnProducer, VerificationError};
use crate::base::internal_topics::is_internal_topic;
use crate::cluster::access::{Access, Denied, Resource};
use crate::cluster::metadata::Operation::Write;
use crate::cluster::metadata::{ResourceType, Topic};
use crate::coordinator::txn::TransactionVersion;
use crate::partition::{Partition, TopicRef, View};
use crate::protocol::batch::{Batch, Codec};
use crate::protocol::wire::Lease;
use crate::storage::{AppendOrigin, Appended, VerificationGuard};

/// Decompressing many batches takes long, so this often the task yields to other connections.
const YIELD_INTERVAL: Duration = Duration::from_millis(1);
/// Every client retries this code, without looking for a new leader.
const REGISTRY_UNAVAILABLE: HandlerError = HandlerError(
    Code::NotEnoughReplicas,
    "The topic validates schemas, and the schema registry cannot be brought up to date.",
);

/// A batch that has passed every check of this broker, in the form in which its topic stores it.
pub(super) struct Admitted {
    topic: Arc<str>,
    batch: Batch,
    /// Set by [`verify_all`] for a transactional batch.
    verification: Result<VerificationGuard, HandlerError>,
}

/// Authorizes each topic, finds each partition, and checks its batch.
pub(super) async fn admit_all(
    cx: &mut Request<'_>,
    access: &Access,
    acks: i16,
    transactional_id: Option<&str>,
    sent: RecordsByTopic,
) -> Vec<(TopicRef, PerPartition<Admitted>)> {
    let view = cx.services.partitions.view();
    let allowed = authorize_transaction(access, transactional_id, &sent);
    let has_transactional_id = transactional_id.is_some();
    let mut last_yield = Instant::now();
    let mut topics = Vec::with_capacity(sent.len());
    for (name, batches) in sent {
        let topic = match allowed {
            Ok(()) => writable_topic(&view, access, &name),
            Err(denied) => Err(denied.into()),
        };
        let mut admitted = Vec::with_capacity(batches.len());
        for (index, records) in batches {
            let sent_bytes = records.len();
            let result = async {
                let topic = topic.clone()?;
                let partition = view.partition(topic, index)?;
                admit(cx, partition, topic, acks, has_transactional_id, records.clone()).await
            };
            let result = result.await;
            if let Err(ProduceError::Partition(cause)) = result
                && let Ok(Batch { header, .. }) = Batch::from_produce(records)
            {
                let sent = SentBatch { topic: &name, index, header };
                cx.peer.reordering_guard.note_refused(sent, Some(cause));
            }
            if let Ok((_, admitted)) = &result {
                // Recompressing with the topic's codec may have made the batch larger.
                let growth = admitted.batch.size().saturating_sub(sent_bytes);
                cx.services.budget.bulk.grow(&mut cx.lease, growth).await;
            }
            admitted.push((index, result));
            if last_yield.elapsed() > YIELD_INTERVAL {
                tokio::task::yield_now().await;
                last_yield = Instant::now();
            }
        }
        topics.push((name, admitted));
    }
    topics
}

/// As in Kafka, if any batch is transactional, the whole request needs Write on the transactional
/// id.
fn authorize_transaction(
    access: &Access,
    transactional_id: Option<&str>,
    sent: &RecordsByTopic,
) -> Result<(), Denied> {
    let is_transactional = |records: &Bytes| {
        Batch::from_produce(records.clone()).is_ok_and(|batch| batch.header.is_transactional())
    };
    let mut all_records = sent.values().flat_map(|partitions| partitions.values());
    if !access.uses_acls() || !all_records.any(is_transactional) {
        return Ok(());
    }
    let id = transactional_id.ok_or(Denied(ResourceType::TransactionalId))?;
    access.check(Write, Resource::transaction(id))
}

/// The ACL check comes first, so that a caller without rights cannot learn which topics exist.
fn writable_topic<'a>(
    view: &'a View,
    access: &Access,
    topic: &TopicRef,
) -> Result<&'a Topic, ProduceError> {
    if access.uses_acls() {
        access.check(Write, Resource::topic(topic.name_in(&view.image)?))?;
    }
    Ok(view.topic(topic)?)
}

async fn admit(
    cx: &Request<'_>,
    partition: &Partition,
    topic: &Topic,
    acks: i16,
    has_transactional_id: bool,
    records: Bytes,
) -> Result<(Partition, Admitted), ProduceError> {
    let refuse = |code, message| Err(HandlerError(code, message).into());
    let batch = Batch::from_produce(records)?;
    if cx.version() < 7 && batch.header.codec() == Ok(Codec::Zstd) {
        return refuse(Code::UnsupportedCompressionType, "zstd needs version 7 of Produce.");
    }
    if batch.header.is_transactional() && !has_transactional_id {
        let message = "A transactional batch needs a transactional id.";
        return refuse(Code::TransactionalIdAuthorizationFailed, message);
    }
    if !(-1..=1).contains(&acks) {
        return refuse(Code::InvalidRequiredAcks, "acks must be 0, 1 or -1.");
    }
    if is_internal_topic(&topic.name) {
        return refuse(Code::InvalidTopicException, "Only brokers may write to an internal topic.");
    }
    partition.check_writable()?;
    if acks == ACKS_ALL {
        partition.check_enough_replicas()?;
    }
    // This checks the CRC and each record against the topic's settings (`protocol::batch::check`).
    let batch = match partition.config().schema_rules {
        None => partition.admit(batch, cx.services.env.wall_clock())?,
        Some(rules) => {
            // Boxed, so that other topics' requests do not hold memory for this.
            let registry = &cx.services.registry;
            let validated = Box::pin(registry.admit(&topic.name, partition, rules, batch)).await;
            validated.ok_or(REGISTRY_UNAVAILABLE)??
        }
    };
    let verification = Ok(VerificationGuard::None);
    Ok((partition.clone(), Admitted { topic: topic.name.clone(), batch, verification }))
}

/// Has the transaction coordinator verify the partitions of the transactional batches (KIP-890),
/// and stores the result in each.
pub(super) async fn verify_all(
    cx: &Request<'_>,
    transactional_id: &str,
    topics: &mut [(TopicRef, PerPartition<Admitted>)],
) {
    let mut partitions = Vec::new();
    let mut batches = Vec::new();
    for (index, admitted) in topics.iter_mut().flat_map(|(_, partitions)| partitions) {
        if let Ok((partition, admitted)) = admitted
            && admitted.batch.header.is_transactional()
        {
            partitions.push((admitted.topic.clone(), *index, partition.clone()));
            batches.push(admitted);
        }
    }
    let Some(producer) = batches.first().and_then(|first| first.batch.header.producer()) else {
        return;
    };
    if batches.iter().any(|admitted| admitted.batch.header.producer() != Some(producer)) {
        let message = "The batches of a transaction come from several producers.";
        for admitted in batches {
            admitted.verification = Err(HandlerError(Code::InvalidProducerIdMapping, message));
        }
        return;
    }

    let version = if cx.version() >= 12 { TransactionVersion::V2 } else { TransactionVersion::V1 };
    let knows_abortable = cx.version() >= 11;
    let txn_producer = TxnProducer { id: transactional_id, producer, version, knows_abortable };
    let results = cx.services.verify_partitions(&txn_producer, &partitions).await;
    for (admitted, result) in batches.into_iter().zip(results) {
        admitted.verification = result.map_err(|error| produce_error(error, version));
    }
}

/// What a producer is told when verification fails. NOT_ENOUGH_REPLICAS stands for "try again",
/// because every client retries it without looking for a new leader.
fn produce_error(error: VerificationError, version: TransactionVersion) -> HandlerError {
    let VerificationError::Refused(code) = error else {
        let message = "The transaction's coordinator cannot be reached.";
        return HandlerError(Code::NotEnoughReplicas, message);
    };
    match code {
        Code::ConcurrentTransactions if version == TransactionVersion::V1 => {
            HandlerError(Code::NotEnoughReplicas, "The last transaction is still ending.")
        }
        Code::InvalidTxnState | Code::TransactionAbortable => {
            HandlerError(code, "The partition was not added to the transaction.")
        }
        _ => HandlerError(code, "The transaction's coordinator refuses the producer."),
    }
}

/// Gives each batch of one topic its offsets, and queues it for the log's writer. Nothing waits
/// here. Each batch holds on to `lease` until it is written, because it points into the request's
/// frame.
pub(super) fn append(
    topic: &TopicRef,
    admitted: PerPartition<Admitted>,
    lease: &Arc<Lease>,
    reordering_guard: &ReorderingGuard,
) -> PerPartition<Appended> {
    let append_one = |index, (partition, admitted): (Partition, Admitted)| {
        let sent = SentBatch { topic, index, header: admitted.batch.header };
        let origin = match admitted.verification {
            Ok(verification_guard) => AppendOrigin::Producer(verification_guard),
            Err(error) => {
                reordering_guard.note_refused(sent, None);
                return Err(error.into());
            }
        };
        let appended = reordering_guard.append_in_order(sent, &partition, || {
            partition.append(admitted.batch, origin, Some(lease.clone()))
        })?;
        Ok((partition, appended))
    };
    let results = admitted.into_iter();
    results.map(|(index, result)| (index, result.and_then(|it| append_one(index, it)))).collect()
}
