//! SaslHandshake, where no login is due. The server answers those that begin one.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use crate::api::request::{HandlerResult, Request};

pub(in crate::api) async fn handle(cx: Request<'_>, _: SaslHandshakeRequest) -> HandlerResult {
    cx.reply(SaslHandshakeResponse::default().with_error_code(Code::IllegalSaslState.code()))
}
