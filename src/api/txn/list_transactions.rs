//! ListTransactions (KIP-664). v1 filters by age, and v2 by a pattern for the id.

use std::collections::BTreeSet;
use std::sync::Arc;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::list_transactions_response::TransactionState;
use kafka_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse};
use regex::bytes::Regex;

use crate::api::convert::wire;
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::base::types::Timestamp;
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Operation::Describe;
use crate::coordinator::group::compile_pattern;
use crate::coordinator::txn::{Transaction, Transactions, TxnError};

/// Kafka's transaction states. A filter may name the last two, but klamm never reports them.
const STATES: [&str; 8] = [
    "Empty",
    "Ongoing",
    "PrepareCommit",
    "PrepareAbort",
    "CompleteCommit",
    "CompleteAbort",
    "Dead",
    "PrepareEpochFence",
];

/// An empty set does not filter.
struct Filter {
    states: BTreeSet<String>,
    producer_ids: BTreeSet<i64>,
    older_than_ms: i64,
    pattern: Option<Regex>,
    access: Access,
}

impl Filter {
    fn passes(&self, id: &str, txn: &Transaction, now: Timestamp) -> bool {
        let age_ms = now.0 - txn.started.unwrap_or(Timestamp::NONE).0;
        (self.states.is_empty() || self.states.contains(txn.state.name()))
            && (self.producer_ids.is_empty() || self.producer_ids.contains(&txn.producer.id.0))
            && (self.older_than_ms < 0 || age_ms > self.older_than_ms)
            && self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(id.as_bytes()))
            && self.access.allows(Describe, Resource::transaction(id))
    }

    fn list(&self, machine: &Transactions, now: Timestamp) -> Vec<TransactionState> {
        let matching = machine.all().filter(|(id, txn)| self.passes(id, txn, now));
        let listed = matching.map(|(id, txn)| {
            TransactionState::default()
                .with_transactional_id(wire(id))
                .with_producer_id(txn.producer.id.0.into())
                .with_transaction_state(txn.state.name().into())
        });
        listed.collect()
    }
}

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: ListTransactionsRequest,
) -> HandlerResult {
    let refuse = |code| ListTransactionsResponse::default().with_error_code(code);
    let pattern = request.transactional_id_pattern.filter(|pattern| !pattern.is_empty());
    let Ok(pattern) = pattern.as_deref().map(compile_pattern).transpose() else {
        return cx.reply(refuse(Code::InvalidRegularExpression.code()));
    };
    let filter = Arc::new(Filter {
        states: request.state_filters.iter().map(ToString::to_string).collect(),
        producer_ids: request.producer_id_filters.iter().map(|id| id.0).collect(),
        older_than_ms: request.duration_filter,
        pattern,
        access,
    });
    let mut answers = Vec::new();
    for index in cx.services.transactions.led_partitions() {
        let filter = filter.clone();
        let answer = cx.services.transactions.ask(index, move |machine, step| {
            Ok::<_, TxnError>(filter.list(machine, step.wall_clock))
        });
        answers.push(answer.await);
    }
    let unknown = filter.states.iter().filter(|state| !STATES.contains(&state.as_str()));
    let mut response =
        ListTransactionsResponse::default().with_unknown_state_filters(unknown.map(wire).collect());
    cx.reply_later(async move {
        for answer in answers {
            match answer.result().await {
                Ok(listed) => response.transaction_states.extend(listed),
                Err(error) => return refuse(error.code()),
            }
        }
        response
    })
}
