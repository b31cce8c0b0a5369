//! InitProducerId, for idempotent producers. Each call gets a new id, also one that only asks for
//! a new epoch, as in Kafka.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::errors::{KafkaError, NO_TRANSACTIONS};
use super::request::{Outcome, Request};

pub(super) async fn handle(cx: Request<'_>, request: InitProducerIdRequest) -> Outcome {
    let result = if request.transactional_id.is_some() {
        Err(NO_TRANSACTIONS.kind())
    } else if (request.producer_id.0 == -1) != (request.producer_epoch == -1) {
        Err(Code::InvalidRequest)
    } else {
        cx.services.new_producer_id().await.ok_or(Code::CoordinatorLoadInProgress)
    };
    cx.reply(match result {
        Ok(id) => InitProducerIdResponse::default().with_producer_id(id.0.into()),
        Err(code) => {
            InitProducerIdResponse::default().with_error_code(code.code()).with_producer_epoch(-1)
        }
    })
}
