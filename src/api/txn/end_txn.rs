//! EndTxn. v2 adds PRODUCER_FENCED. v5 belongs to transaction version 2, and gives the producer the
//! epoch of its next transaction (KIP-890).

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::coordinator_calls::{producer, transactional_id};
use crate::api::errors::txn_code;
use crate::api::request::{HandlerResult, Request};
use crate::base::types::Producer;
use crate::coordinator::txn::{EndRequest, TransactionVersion};
use crate::protocol::batch::TransactionResult;

pub(in crate::api) async fn handle(cx: Request<'_>, request: EndTxnRequest) -> HandlerResult {
    let id = transactional_id(&request.transactional_id)?;
    let version = cx.version();
    let end = EndRequest {
        producer: producer(request.producer_id, request.producer_epoch),
        result: TransactionResult::from_wire(request.committed),
        protocol: if version >= 5 { TransactionVersion::V2 } else { TransactionVersion::V1 },
    };
    let answer =
        cx.services.submit_with_new_producer_id(id, move |machine, step, id, new_producer_id| {
            machine.end(step, id, end, new_producer_id)
        });
    let answer = answer.await;
    cx.reply_later(async move {
        let result = answer.await;
        let next = match result {
            Ok(next) if version >= 5 => next,
            _ => Producer::NONE,
        };
        EndTxnResponse::default()
            .with_error_code(txn_code(&result, version >= 2))
            .with_producer_id(next.id.0.into())
            .with_producer_epoch(next.epoch)
    })
}
