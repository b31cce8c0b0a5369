//! AddOffsetsToTxn: adds a group's partition of the offsets topic. v2 adds PRODUCER_FENCED.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::coordinator_calls::{producer, transactional_id};
use crate::api::errors::txn_code;
use crate::api::request::{HandlerResult, Request};
use crate::base::internal_topics::OFFSETS_TOPIC;
use crate::coordinator::txn::TopicPartitions;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    request: AddOffsetsToTxnRequest,
) -> HandlerResult {
    let id = transactional_id(&request.transactional_id)?;
    let producer = producer(request.producer_id, request.producer_epoch);
    // Clients look for the group's coordinator only after this call, so on a new cluster nothing
    // has created its topic yet.
    cx.services.create_if_missing(OFFSETS_TOPIC).await;
    let Some(index) = cx.services.groups.partition_of(&request.group_id) else {
        let code = Code::CoordinatorNotAvailable;
        return cx.reply(AddOffsetsToTxnResponse::default().with_error_code(code.code()));
    };
    let members = TopicPartitions::from([(OFFSETS_TOPIC.into(), [index].into())]);
    let answer = cx.services.submit_transaction_command(&id, move |machine, step, id| {
        machine.add(step, id, producer, members)
    });
    let answer = answer.await;
    let knows_fenced = cx.version() >= 2;
    cx.reply_later(async move {
        AddOffsetsToTxnResponse::default().with_error_code(txn_code(&answer.await, knows_fenced))
    })
}
