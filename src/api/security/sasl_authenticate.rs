//! SaslAuthenticate while no login is under way, where it is an error. `server::login` answers
//! those that belong to a login.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};

use crate::api::request::{HandlerResult, Request};

pub(in crate::api) async fn handle(cx: Request<'_>, _: SaslAuthenticateRequest) -> HandlerResult {
    let response =
        SaslAuthenticateResponse::default().with_error_code(Code::IllegalSaslState.code());
    cx.reply(response.with_error_message(Some("No login is under way.".into())))
}
