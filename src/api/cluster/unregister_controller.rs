//! UnregisterController (KIP-1312). A controller counts as registered while it is a voter, and
//! after RemoveRaftVoter until this request. Unlike Kafka, it refuses a voter.

use kafka_protocol::messages::{UnregisterControllerRequest, UnregisterControllerResponse};

use crate::api::admin_context::{AdminContext, AdminError};
use crate::api::errors::{error_code, error_message};
use crate::base::types::BrokerId;

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    request: UnregisterControllerRequest,
) -> UnregisterControllerResponse {
    let node = BrokerId(request.controller_id);
    let result =
        async { Ok::<_, AdminError>(cx.quorum()?.unregister_controller(node).await?) }.await;
    if result.is_ok() {
        cx.audit(format_args!("unregister controller {node}"));
    }
    UnregisterControllerResponse::default()
        .with_error_code(error_code(&result))
        .with_error_message(error_message(&result))
}
