//! DescribeTransactions (KIP-664).

use futures_util::FutureExt;
use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};

use super::coordinator_calls::transactional_id;
use crate::api::convert::{limit_repeats, wire};
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::base::types::Timestamp;
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Operation::Describe;
use crate::coordinator::txn::{Transaction, TxnError};

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: DescribeTransactionsRequest,
) -> HandlerResult {
    limit_repeats(&request.transactional_ids)?;
    let mut answers = Vec::new();
    for id in &request.transactional_ids {
        let id = transactional_id(id)?;
        if let Err(denied) = access.check(Describe, Resource::transaction(&id)) {
            let refused = TransactionState::default().with_error_code(denied.code());
            answers.push((async { Ok(refused) }.boxed(), id));
            continue;
        }
        let access = access.clone();
        let answer = cx.services.submit_transaction_command(&id, move |machine, _, id| {
            machine.get(id).map(|txn| state(txn, &access)).ok_or(TxnError::UnknownId)
        });
        answers.push((answer.await, id));
    }
    cx.reply_later(async {
        let mut response = DescribeTransactionsResponse::default();
        for (answer, id) in answers {
            let refuse =
                |error: TxnError| TransactionState::default().with_error_code(error.code());
            let state = answer.await.unwrap_or_else(refuse);
            response.transaction_states.push(state.with_transactional_id(wire(id)));
        }
        response
    })
}

fn state(txn: &Transaction, access: &Access) -> TransactionState {
    let visible =
        txn.partitions.iter().filter(|(topic, _)| access.allows(Describe, Resource::topic(topic)));
    let topics = visible.map(|(topic, indexes)| {
        TopicData::default()
            .with_topic(wire(topic))
            .with_partitions(indexes.iter().copied().collect())
    });
    TransactionState::default()
        .with_transaction_state(txn.state.name().into())
        .with_transaction_timeout_ms(txn.timeout.as_millis() as i32)
        .with_transaction_start_time_ms(txn.started.unwrap_or(Timestamp::NONE).0)
        .with_producer_id(txn.producer.id.0.into())
        .with_producer_epoch(txn.producer.epoch)
        .with_topics(topics.collect())
}
