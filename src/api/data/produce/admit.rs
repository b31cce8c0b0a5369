//! The first stage of a Produce: checks each batch, clears it for its transaction, and queues it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use indexmap::IndexMap;
use kafka_protocol::ResponseError as Code;
use tokio::time::Instant;

use super::reordering::{ReorderingGuard, SentBatch};
use super::{ACKS_ALL, PerPartition, ProduceError};
use crate::api::errors::HandlerError;
use crate::api::request::Request;
use crate::api::txn::verification::{TxnProducer, VerificationError};
use crate::base::types::is_internal_topic;
use crate::cluster::access::{Access, Denied, Resource};
use crate::cluster::metadata::Operation::Write;
use crate::cluster::metadata::{ResourceKind, Topic};
use crate::coordinator::txn::TransactionVersion;
use crate::partition::{Partition, TopicRef};
use crate::protocol::batch::{Batch, Codec};
use crate::protocol::wire::Lease;
use crate::storage::{AppendOrigin, Appended, VerificationGuard};

/// Decompressing many batches takes long, and other connections share the thread.
const YIELD_INTERVAL: Duration = Duration::from_millis(1);

pub(super) struct Admitted {
    topic: Arc<str>,
    batch: Batch,
    guard: Result<VerificationGuard, HandlerError>,
}

pub(super) async fn admit_all(
    cx: &mut Request<'_>,
    access: &Access,
    acks: i16,
    transactional_id: Option<&str>,
    sent: IndexMap<TopicRef, IndexMap<i32, Bytes>>,
) -> Vec<(TopicRef, PerPartition<Admitted>)> {
    let view = cx.services.partitions.view();
    let allowed = check_transaction(access, transactional_id, &sent);
    let names_transaction = transactional_id.is_some();
    let mut last_yield = Instant::now();
    let mut topics = Vec::with_capacity(sent.len());
    for (name, batches) in sent {
        let topic = allowed.map_err(ProduceError::from).and_then(|()| {
            if access.is_bound() {
                access.check(Write, Resource::topic(name.name_in(&view.image)?))?;
            }
            Ok(view.topic(&name)?)
        });
        let mut admitted = Vec::with_capacity(batches.len());
        for (index, records) in batches {
            let sent_bytes = records.len();
            let result = topic.clone().and_then(|topic| {
                admit(
                    cx,
                    view.partition(topic, index)?,
                    topic,
                    acks,
                    names_transaction,
                    records.clone(),
                )
            });
            if let Err(ProduceError::Partition(cause)) = result
                && let Ok(Batch { header, .. }) = Batch::from_produce(records)
            {
                cx.peer
                    .reordering_guard
                    .note(SentBatch { topic: &name, index, header }, Some(cause));
            }
            // The topic's codec may have made the batch larger.
            let growth =
                result.as_ref().map_or(0, |(_, it)| it.batch.size().saturating_sub(sent_bytes));
            cx.services.budget.bulk.grow(&mut cx.lease, growth).await;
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

/// As in Kafka, one transactional batch makes the whole request need the right on its id.
fn check_transaction(
    access: &Access,
    id: Option<&str>,
    sent: &IndexMap<TopicRef, IndexMap<i32, Bytes>>,
) -> Result<(), Denied> {
    let is_transactional = |records: &Bytes| {
        Batch::from_produce(records.clone()).is_ok_and(|batch| batch.header.is_transactional())
    };
    if !access.is_bound() || !sent.values().flat_map(IndexMap::values).any(is_transactional) {
        return Ok(());
    }
    access.check(Write, Resource::transaction(id.ok_or(Denied(ResourceKind::TransactionalId))?))
}

fn admit(
    cx: &Request<'_>,
    partition: &Partition,
    topic: &Topic,
    acks: i16,
    names_transaction: bool,
    records: Bytes,
) -> Result<(Partition, Admitted), ProduceError> {
    let batch = Batch::from_produce(records)?;
    let refusal = if cx.version() < 7 && batch.header.codec() == Ok(Codec::Zstd) {
        HandlerError(Code::UnsupportedCompressionType, "zstd needs version 7 of Produce.")
    } else if batch.header.is_transactional() && !names_transaction {
        HandlerError(
            Code::TransactionalIdAuthorizationFailed,
            "A transactional batch needs a transactional id.",
        )
    } else if !(-1..=1).contains(&acks) {
        HandlerError(Code::InvalidRequiredAcks, "acks must be 0, 1 or -1.")
    } else if is_internal_topic(&topic.name) {
        HandlerError(Code::InvalidTopicException, "Only brokers may write to an internal topic.")
    } else {
        if acks == ACKS_ALL {
            partition.check_enough_replicas()?;
        }
        let batch = partition.admit(batch, cx.services.env.wall_clock())?;
        let admitted =
            Admitted { topic: topic.name.clone(), batch, guard: Ok(VerificationGuard::None) };
        return Ok((partition.clone(), admitted));
    };
    Err(refusal.into())
}

/// Gets the coordinator's word for the batches that open a transaction in their partition.
pub(super) async fn verify_all(
    cx: &Request<'_>,
    id: &str,
    topics: &mut [(TopicRef, PerPartition<Admitted>)],
) {
    let all = topics.iter_mut().flat_map(|(_, partitions)| partitions);
    let (mut targets, mut batches) = (Vec::new(), Vec::new());
    for (index, admitted) in all {
        if let Ok((partition, admitted)) = admitted
            && admitted.batch.header.is_transactional()
        {
            targets.push((admitted.topic.clone(), *index, partition.clone()));
            batches.push(admitted);
        }
    }
    let Some(producer) = batches.first().and_then(|first| first.batch.header.producer()) else {
        return;
    };
    if batches.iter().any(|it| it.batch.header.producer() != Some(producer)) {
        let mixed = HandlerError(
            Code::InvalidProducerIdMapping,
            "The batches of a transaction come from several producers.",
        );
        return batches.into_iter().for_each(|admitted| admitted.guard = Err(mixed));
    }

    let version = if cx.version() >= 12 { TransactionVersion::V2 } else { TransactionVersion::V1 };
    let txn_producer = TxnProducer { id, producer, version, knows_abortable: cx.version() >= 11 };
    let refusal = |error| match error {
        // Every client retries this code without looking for a new leader.
        VerificationError::Unreachable => HandlerError(
            Code::NotEnoughReplicas,
            "The transaction's coordinator cannot be reached.",
        ),
        VerificationError::Refused(Code::ConcurrentTransactions)
            if version == TransactionVersion::V1 =>
        {
            HandlerError(Code::NotEnoughReplicas, "The last transaction is still ending.")
        }
        VerificationError::Refused(code @ (Code::InvalidTxnState | Code::TransactionAbortable)) => {
            HandlerError(code, "The partition was not added to the transaction.")
        }
        VerificationError::Refused(code) => {
            HandlerError(code, "The transaction's coordinator refuses the producer.")
        }
    };
    for (admitted, guard) in
        batches.into_iter().zip(cx.services.verify_partitions(&txn_producer, &targets).await)
    {
        admitted.guard = guard.map_err(refusal);
    }
}

pub(super) fn append(
    topic: &TopicRef,
    admitted: PerPartition<Admitted>,
    lease: &Arc<Lease>,
    reordering_guard: &ReorderingGuard,
) -> PerPartition<Appended> {
    let append = |index, (partition, Admitted { batch, guard, .. }): (Partition, _)| {
        let sent = SentBatch { topic, index, header: batch.header };
        let origin =
            AppendOrigin::Producer(guard.inspect_err(|_| reordering_guard.note(sent, None))?);
        let append = || partition.append(batch, origin, Some(lease.clone()));
        let appended = reordering_guard.guard(sent, &partition, append)?;
        Ok((partition, appended))
    };
    admitted.into_iter().map(|(index, it)| (index, it.and_then(|it| append(index, it)))).collect()
}
