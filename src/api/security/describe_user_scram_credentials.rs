//! DescribeUserScramCredentials (KIP-554). It returns each user's mechanisms and iteration counts,
//! and never a salt or a key.

use kafka_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use kafka_protocol::messages::{
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};

use crate::api::convert::{distinct, wire};
use crate::api::errors::{error_code, error_message};
use crate::api::request::{HandlerResult, Request};
use crate::cluster::controller::SecurityError;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    request: DescribeUserScramCredentialsRequest,
) -> HandlerResult {
    let image = cx.services.controller_client.image();
    let users = image.security.users.by_name();
    let mut names: Vec<_> = request.users.iter().flatten().map(|user| user.name.as_str()).collect();
    if names.is_empty() {
        names.extend(users.keys().map(String::as_str));
    }
    let results = distinct(names, |&name| name).map(|(name, is_repeated)| {
        let found = if is_repeated {
            Err(SecurityError::RepeatedUser)
        } else {
            users.get(name).ok_or(SecurityError::NoCredential)
        };
        let infos = found.iter().copied().flatten().map(|(&hash, credential)| {
            CredentialInfo::default()
                .with_mechanism(hash as i8)
                .with_iterations(credential.iterations as i32)
        });
        DescribeUserScramCredentialsResult::default()
            .with_user(wire(name))
            .with_error_code(error_code(&found))
            .with_error_message(error_message(&found))
            .with_credential_infos(infos.collect())
    });
    let response = DescribeUserScramCredentialsResponse::default().with_error_message(None);
    cx.reply(response.with_results(results.collect()))
}
