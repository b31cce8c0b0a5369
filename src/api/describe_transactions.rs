//! DescribeTransactions (KIP-664).

use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};

use super::convert::{check_repeats, wire};
use super::errors::KafkaError;
use super::request::{Outcome, Request};
use super::txn_calls::transactional_id;
use crate::txn::{Transaction, TxnError};
use crate::types::Timestamp;

pub(super) async fn handle(cx: Request<'_>, request: DescribeTransactionsRequest) -> Outcome {
    check_repeats(&request.transactional_ids)?;
    let mut answers = Vec::new();
    for id in &request.transactional_ids {
        let id = transactional_id(id)?;
        let answer = cx.services.ask_transaction(&id, |machine, _, id| {
            machine.get(id).map(state).ok_or(TxnError::UnknownId)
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

fn state(known: &Transaction) -> TransactionState {
    let topics = known.members.iter().map(|(topic, indexes)| {
        TopicData::default()
            .with_topic(wire(topic))
            .with_partitions(indexes.iter().copied().collect())
    });
    TransactionState::default()
        .with_transaction_state(known.phase.name().into())
        .with_transaction_timeout_ms(known.timeout.as_millis() as i32)
        .with_transaction_start_time_ms(known.started.unwrap_or(Timestamp::NONE).0)
        .with_producer_id(known.producer.id.0.into())
        .with_producer_epoch(known.producer.epoch)
        .with_topics(topics.collect())
}
