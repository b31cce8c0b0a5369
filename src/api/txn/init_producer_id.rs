//! InitProducerId. v3 lets a producer ask for a new epoch (KIP-360), and v4 adds PRODUCER_FENCED.
//! Without a transactional id each call gets a new producer id, as in Kafka.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::coordinator_calls::{producer, transactional_id};
use crate::api::convert::millis;
use crate::api::errors::{KafkaError, txn_code};
use crate::api::request::{HandlerResult, Request};
use crate::base::types::Producer;
use crate::cluster::access::{Access, CLUSTER, Resource};
use crate::cluster::metadata::Operation::{IdempotentWrite, Write};
use crate::cluster::metadata::ResourceType;
use crate::coordinator::txn::{InitRequest, TxnError};

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: InitProducerIdRequest,
) -> HandlerResult {
    let allowed = match &request.transactional_id {
        Some(id) => access.check(Write, Resource::transaction(id)),
        // Whoever may write to some topic may do so idempotently (KIP-679).
        None if access.allows_some(Write, ResourceType::Topic) => Ok(()),
        None => access.check(IdempotentWrite, CLUSTER),
    };
    if let Err(denied) = allowed {
        return cx.reply(respond(None, denied.code()));
    }
    let current = producer(request.producer_id, request.producer_epoch);
    if (current.id.0 == -1) != (current.epoch == -1) {
        return cx.reply(respond(None, Code::InvalidRequest.code()));
    }
    let Some(id) = request.transactional_id else {
        let id = cx.services.new_producer_id().await.ok_or(TxnError::NeedsProducerId);
        return cx.reply(respond(id.ok().map(|id| Producer { id, epoch: 0 }), txn_code(&id, true)));
    };
    let id = transactional_id(&id)?;
    let longest = cx.services.config.transactions.max_timeout;
    let timeout = millis(request.transaction_timeout_ms);
    let timeout = match timeout.filter(|timeout| !timeout.is_zero() && *timeout <= longest) {
        Some(timeout) => timeout,
        None if id.is_empty() => return cx.reply(respond(None, TxnError::EmptyId.code())),
        None => return cx.reply(respond(None, TxnError::InvalidTimeout.code())),
    };
    let init = InitRequest { timeout, current: Some(current).filter(|&it| it != Producer::NONE) };
    let answer =
        cx.services.submit_with_new_producer_id(id, move |machine, step, id, new_producer_id| {
            machine.init(step, id, init, new_producer_id)
        });
    let answer = answer.await;
    let knows_fenced = cx.version() >= 4;
    cx.reply_later(async move {
        let result = answer.await;
        respond(result.ok(), txn_code(&result, knows_fenced))
    })
}

fn respond(producer: Option<Producer>, code: i16) -> InitProducerIdResponse {
    let Producer { id, epoch } = producer.unwrap_or(Producer::NONE);
    InitProducerIdResponse::default()
        .with_error_code(code)
        .with_producer_id(id.0.into())
        .with_producer_epoch(epoch)
}
