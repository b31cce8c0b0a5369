//! SaslHandshake on a connection that is logged in or needs no login, where it is an error.
//! `server::login` answers the handshake that begins a login.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use crate::api::local_context::LocalContext;
use crate::api::request::HandlerResult;

pub(in crate::api) fn respond(cx: LocalContext<'_>, _: SaslHandshakeRequest) -> HandlerResult {
    cx.reply(SaslHandshakeResponse::default().with_error_code(Code::IllegalSaslState.code()))
}
