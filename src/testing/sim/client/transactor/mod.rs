//! A transactional producer, on either protocol. Each transaction writes to some partitions, and
//! may hold an offset for the group that is named like its transactional id.

mod random;

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest,
    ProduceRequest, TransactionalId, TxnOffsetCommitRequest,
};
use kafka_protocol::protocol::Request;

use super::producer::topic_data;
use super::{Client, Placement, text, topic_name};
use crate::base::types::{BrokerId, Offset, PartitionId, Producer, ProducerId};
use crate::coordinator::txn::TransactionVersion;
use crate::protocol::batch::TransactionResult;
use crate::testing::sim::history::{Event, Txn, Value};

const TRANSACTION_KEY: i8 = 1;
const MOST_TRIES: usize = 12;

/// Every step gives `None` where a real producer would have to abort or start over.
#[derive(Clone)]
pub(in crate::testing::sim) struct Transactor {
    client: Client,
    id: &'static str,
    protocol: TransactionVersion,
    timeout: Duration,
    producer: Producer,
    sequences: BTreeMap<PartitionId, i32>,
    transaction: Txn,
    next: Value,
    /// A request went unanswered in this epoch, so it may yet arrive.
    has_strays: bool,
    pub(in crate::testing::sim) coordinator: Option<BrokerId>,
}

/// Where a request goes.
enum To<'a> {
    Transactions,
    Groups,
    Leader(&'a mut Placement),
}

/// Why a call did not succeed.
#[derive(PartialEq)]
enum Failure {
    /// Its only try was refused, so it had no effect.
    Refused,
    /// One of its tries may have taken effect.
    Unknown,
}

impl Transactor {
    pub(in crate::testing::sim) fn new(
        client: &Client,
        id: &'static str,
        protocol: TransactionVersion,
        timeout: Duration,
    ) -> Self {
        Self {
            client: client.clone(),
            id,
            protocol,
            timeout,
            producer: Producer::NONE,
            sequences: BTreeMap::new(),
            transaction: Txn(0),
            next: Value { producer: client.next_producer(), number: 0 },
            has_strays: false,
            coordinator: None,
        }
    }

    fn wire_id(&self) -> TransactionalId {
        text(self.id).into()
    }

    async fn try_once<R: Request>(&mut self, to: &To<'_>, request: &R) -> Option<R::Response> {
        let broker = match (to, self.coordinator) {
            (To::Transactions, Some(known)) => known,
            (To::Transactions, None) => *self
                .coordinator
                .insert(self.client.find_coordinator_of_kind(TRANSACTION_KEY).await),
            (To::Groups, _) => self.client.find_coordinator().await,
            (To::Leader(partition), _) => partition.leader?,
        };
        let mut connection = self.client.connect(broker).await?;
        connection.protocol = self.protocol;
        let response = connection.call(request).await;
        self.has_strays |= response.is_none();
        response
    }

    /// Retries as a real client does.
    async fn call<R: Request>(
        &mut self,
        mut to: To<'_>,
        request: &R,
        code: impl Fn(&R::Response) -> i16,
    ) -> Result<R::Response, Failure> {
        for tries in 0..MOST_TRIES {
            if let Some(response) = self.try_once(&to, request).await {
                match Code::try_from_code(code(&response)) {
                    None => return Ok(response),
                    Some(code) if code.is_retriable() || code == Code::ConcurrentTransactions => {
                        // A broker may have passed it on, and given up waiting.
                        self.has_strays = true;
                    }
                    Some(_) if tries == 0 => return Err(Failure::Refused),
                    Some(_) => return Err(Failure::Unknown),
                }
            }
            self.coordinator = None;
            match &mut to {
                To::Leader(partition) => self.client.start_over(partition).await,
                _ => self.client.back_off().await,
            }
        }
        Err(Failure::Unknown)
    }

    fn go_on_as(&mut self, producer: Producer) {
        if std::mem::replace(&mut self.producer, producer) != producer {
            (self.sequences, self.has_strays) = Default::default();
        }
    }

    /// As a new process does, or as one that wants to go on after an error.
    pub(in crate::testing::sim) async fn init(&mut self, goes_on: bool) -> Option<()> {
        let current = if goes_on { self.producer } else { Producer::NONE };
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(self.wire_id()))
            .with_transaction_timeout_ms(self.timeout.as_millis() as i32)
            .with_producer_id(current.id.0.into())
            .with_producer_epoch(current.epoch);
        let given = self.call(To::Transactions, &request, |it| it.error_code).await.ok()?;
        self.go_on_as(Producer {
            id: ProducerId(given.producer_id.0),
            epoch: given.producer_epoch,
        });
        Some(())
    }

    pub(in crate::testing::sim) fn begin(&mut self) {
        self.transaction = Txn(self.client.next_producer());
    }

    /// The second protocol needs no such call.
    pub(in crate::testing::sim) async fn add(&mut self, partition: &Placement) -> Option<()> {
        if self.protocol == TransactionVersion::V2 {
            return Some(());
        }
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(topic_name(&partition.topic))
            .with_partitions(vec![partition.id.index]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.wire_id())
            .with_v3_and_below_producer_id(self.producer.id.0.into())
            .with_v3_and_below_producer_epoch(self.producer.epoch)
            .with_v3_and_below_topics(vec![topic]);
        let added = self.call(To::Transactions, &request, |it| {
            it.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
        });
        added.await.ok().map(drop)
    }

    pub(in crate::testing::sim) async fn write(
        &mut self,
        partition: &mut Placement,
        count: u32,
    ) -> Option<()> {
        let (id, history) = (partition.id, self.client.history.clone());
        let (values, batch) = self.next.take_batch(count, &self.client.dice);
        let sequence = self.sequences.entry(id).or_default();
        let batch = batch.in_transaction_of(self.producer, *sequence);
        *sequence += count as i32;
        let topic = match self.protocol {
            TransactionVersion::V1 => {
                topic_data(id, &batch).with_name(topic_name(&partition.topic))
            }
            TransactionVersion::V2 => topic_data(id, &batch).with_topic_id(id.topic.0),
        };
        let request = ProduceRequest::default()
            .with_transactional_id(Some(self.wire_id()))
            .with_acks(-1)
            .with_timeout_ms(30_000)
            .with_topic_data(vec![topic]);
        history.record(Event::Sent { partition: id, values: values.clone(), idempotent: true });
        let transaction = self.transaction;
        history.record(Event::Enlisted { transaction, partition: id, values: values.clone() });
        let written = self.call(To::Leader(partition), &request, |it| {
            it.responses[0].partition_responses[0].error_code
        });
        let base = written.await.ok()?.responses[0].partition_responses[0].base_offset;
        history.record(Event::Acked {
            partition: id,
            records: (base..).map(Offset).zip(values).collect(),
        });
        Some(())
    }

    pub(in crate::testing::sim) async fn stage_offset(&mut self, topic: &str) -> Option<()> {
        let (transaction, Producer { id, epoch }) = (self.transaction, self.producer);
        if self.protocol == TransactionVersion::V1 {
            let request = AddOffsetsToTxnRequest::default()
                .with_transactional_id(self.wire_id())
                .with_producer_id(id.0.into())
                .with_producer_epoch(epoch)
                .with_group_id(text(self.id).into());
            self.call(To::Transactions, &request, |it| it.error_code).await.ok()?;
        }
        let offset =
            TxnOffsetCommitRequestPartition::default().with_committed_offset(transaction.0.into());
        let topic = TxnOffsetCommitRequestTopic::default().with_name(topic_name(topic));
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(self.wire_id())
            .with_producer_id(id.0.into())
            .with_producer_epoch(epoch)
            .with_group_id(text(self.id).into())
            .with_topics(vec![topic.with_partitions(vec![offset])]);
        self.client.history.record(Event::Staged { transaction, group: self.id.to_owned() });
        self.call(To::Groups, &request, |it| it.topics[0].partitions[0].error_code)
            .await
            .ok()
            .map(drop)
    }

    pub(in crate::testing::sim) fn end_request(&self, result: TransactionResult) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(self.wire_id())
            .with_producer_id(self.producer.id.0.into())
            .with_producer_epoch(self.producer.epoch)
            .with_committed(result == TransactionResult::Commit)
    }

    /// Delivers a copy of an earlier request, whose answer nobody waits for.
    pub(in crate::testing::sim) async fn deliver_late(&mut self, request: &EndTxnRequest) {
        self.try_once(&To::Transactions, request).await;
    }

    pub(in crate::testing::sim) async fn end(&mut self, result: TransactionResult) -> Option<()> {
        let (transaction, commits) = (self.transaction, result == TransactionResult::Commit);
        let request = self.end_request(result);
        if commits {
            self.client.history.record(Event::Committing(transaction));
        }
        let result = self.call(To::Transactions, &request, |it| it.error_code).await;
        if commits && result.as_ref().err() != Some(&Failure::Unknown) {
            self.client.history.record(Event::Ended { transaction, is_committed: result.is_ok() });
        }
        let next = result.ok()?;
        if self.protocol == TransactionVersion::V2 {
            self.go_on_as(Producer {
                id: ProducerId(next.producer_id.0),
                epoch: next.producer_epoch,
            });
        }
        Some(())
    }
}
