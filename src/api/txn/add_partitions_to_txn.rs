//! AddPartitionsToTxn. v2 adds PRODUCER_FENCED. From v4 it comes from brokers, which add partitions
//! for their producers or only ask whether they were added (KIP-890).

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};

use super::coordinator_calls::{producer, transactional_id};
use crate::api::Services;
use crate::api::convert::{topic_name, wire};
use crate::api::errors::{KafkaError, txn_code};
use crate::api::request::{HandlerResult, Request};
use crate::base::internal_topics::is_internal_topic;
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Image;
use crate::cluster::metadata::Operation::Write;
use crate::coordinator::txn::{TopicPartitions, TxnError};

type Results = Vec<AddPartitionsToTxnTopicResult>;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: AddPartitionsToTxnRequest,
) -> HandlerResult {
    let response = AddPartitionsToTxnResponse::default();
    if cx.version() < 4 {
        let only = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(request.v3_and_below_transactional_id)
            .with_producer_id(request.v3_and_below_producer_id)
            .with_producer_epoch(request.v3_and_below_producer_epoch)
            .with_topics(request.v3_and_below_topics);
        if let Some(refused) = authorize(&cx, &access, &only)? {
            return cx.reply(response.with_results_by_topic_v3_and_below(refused));
        }
        let results = add(cx.services, &only, cx.version() >= 2).await?;
        return cx
            .reply_later(async { response.with_results_by_topic_v3_and_below(results.await) });
    }
    if let Err(denied) = cx.check_node() {
        return cx.reply(response.with_error_code(denied.code()));
    }
    let mut answers = Vec::new();
    for transaction in &request.transactions {
        let id = wire(transaction.transactional_id.as_str());
        let answer = AddPartitionsToTxnResult::default().with_transactional_id(id);
        let results = add(cx.services, transaction, true).await?;
        answers.push(results.map(|results| answer.with_topic_results(results)));
    }
    cx.reply_later(async { response.with_results_by_transaction(join_all(answers).await) })
}

/// Returns the results to send if the client may not add every one of these partitions. None is
/// added then.
fn authorize(
    cx: &Request<'_>,
    access: &Access,
    request: &AddPartitionsToTxnTransaction,
) -> anyhow::Result<Option<Results>> {
    let members = members(&request.topics)?;
    if let Err(denied) = access.check(Write, Resource::transaction(&request.transactional_id)) {
        return Ok(Some(results(&request.topics, |_, _| denied.code())));
    }
    let is_denied = |topic: &&str| {
        is_internal_topic(topic) || access.check(Write, Resource::topic(topic)).is_err()
    };
    let denied_topics: BTreeSet<_> =
        members.keys().map(|topic| &**topic).filter(is_denied).collect();
    let view = cx.services.partitions.view();
    let code = |topic: &str, index| {
        if denied_topics.contains(topic) {
            Code::TopicAuthorizationFailed.code()
        } else {
            not_attempted_code(&view.image, topic, index)
        }
    };
    Ok((!denied_topics.is_empty()).then(|| results(&request.topics, code)))
}

fn exists(image: &Image, topic: &str, index: i32) -> bool {
    image.topic(topic).is_some_and(|it| it.partition(index).is_some())
}

/// The code of a partition that is not added because another one has failed.
fn not_attempted_code(image: &Image, topic: &str, index: i32) -> i16 {
    if exists(image, topic, index) {
        Code::OperationNotAttempted.code()
    } else {
        Code::UnknownTopicOrPartition.code()
    }
}

/// Passes the partitions of one transaction to its coordinator. Returns a future of the results.
pub(super) async fn add(
    services: &Services,
    request: &AddPartitionsToTxnTransaction,
    knows_fenced: bool,
) -> anyhow::Result<BoxFuture<'static, Results>> {
    let id = transactional_id(&request.transactional_id)?;
    let producer = producer(request.producer_id, request.producer_epoch);
    let members = members(&request.topics)?;

    let image = services.partitions.view().image.clone();
    if members
        .iter()
        .any(|(topic, indexes)| indexes.iter().any(|&index| !exists(&image, topic, index)))
    {
        let results =
            results(&request.topics, |topic, index| not_attempted_code(&image, topic, index));
        return Ok(async { results }.boxed());
    }

    // The names are copied, so that the second stage does not keep the request's frame alive.
    let own = |it: &AddPartitionsToTxnTopic| {
        let name = wire(it.name.as_str());
        AddPartitionsToTxnTopic::default().with_name(name).with_partitions(it.partitions.clone())
    };
    let topics: Arc<[_]> = request.topics.iter().map(own).collect();
    let requested = topics.clone();
    let only_verifies = request.verify_only;
    let answer = services.submit_transaction_command(&id, move |machine, step, id| {
        if !only_verifies {
            return machine.add(step, id, producer, members).map(|()| None);
        }
        let txn = machine.owned_by(id, producer)?;
        let code = |topic: &str, index| {
            if txn.has(topic, index) { 0 } else { TxnError::NotAdded.code() }
        };
        Ok(Some(results(&requested, code)))
    });
    let answer = answer.await.map(move |answer| match answer {
        Ok(Some(verified)) => verified,
        other => results(&topics, |_, _| txn_code(&other, knows_fenced)),
    });
    Ok(answer.boxed())
}

fn members(topics: &[AddPartitionsToTxnTopic]) -> anyhow::Result<TopicPartitions> {
    let mut members = TopicPartitions::new();
    for topic in topics.iter().filter(|topic| !topic.partitions.is_empty()) {
        members.entry(topic_name(&topic.name)?).or_default().extend(&topic.partitions);
    }
    Ok(members)
}

fn results(topics: &[AddPartitionsToTxnTopic], code: impl Fn(&str, i32) -> i16) -> Results {
    let of_topic = |topic: &AddPartitionsToTxnTopic| {
        let answers = topic.partitions.iter().map(|&index| {
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(index)
                .with_partition_error_code(code(&topic.name, index))
        });
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(answers.collect())
    };
    topics.iter().map(of_topic).collect()
}
