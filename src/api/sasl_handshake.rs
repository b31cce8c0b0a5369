//! SaslHandshake, where no login is due. The server answers those that begin one.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use super::request::{Outcome, Request};

pub(super) async fn handle(cx: Request<'_>, _: SaslHandshakeRequest) -> Outcome {
    cx.reply(SaslHandshakeResponse::default().with_error_code(Code::IllegalSaslState.code()))
}
