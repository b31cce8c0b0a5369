//! SaslAuthenticate while no login is under way, where it is an error. `server::login` answers
//! those that belong to a login.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};

use crate::api::local_context::LocalContext;
use crate::api::request::HandlerResult;

pub(in crate::api) fn respond(cx: LocalContext<'_>, _: SaslAuthenticateRequest) -> HandlerResult {
    let response =
        SaslAuthenticateResponse::default().with_error_code(Code::IllegalSaslState.code());
    cx.reply(response.with_error_message(Some("No login is under way.".into())))
}
