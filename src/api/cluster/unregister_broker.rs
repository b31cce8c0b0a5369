//! UnregisterBroker. Unlike Kafka, it refuses a broker that is running.

use kafka_protocol::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};

use crate::api::admin_context::AdminContext;
use crate::api::errors::{error_code, error_message};
use crate::base::types::BrokerId;

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    request: UnregisterBrokerRequest,
) -> UnregisterBrokerResponse {
    let result =
        cx.decide_one(BrokerId(request.broker_id.0), |delta, id| delta.unregister_broker(id)).await;
    UnregisterBrokerResponse::default()
        .with_error_code(error_code(&result))
        .with_error_message(error_message(&result))
}
