//! AlterUserScramCredentials (KIP-554). As in Kafka, a request may change each user once.

use std::collections::HashMap;

use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
};
use kafka_protocol::protocol::StrBytes;

use crate::api::admin_context::AdminContext;
use crate::api::convert::distinct;
use crate::api::errors::{error_code, error_message};
use crate::cluster::controller::SecurityError;
use crate::security::scram::{Credential, Hash, ITERATIONS};

const MAX_SALT_BYTES: usize = 256;

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let deletions = request.deletions.iter().map(|it| (&it.name, (it.mechanism, None)));
    let upsertions = request.upsertions.iter().map(|it| (&it.name, (it.mechanism, Some(it))));
    let first_changes: HashMap<_, _> = deletions.chain(upsertions).rev().collect();
    let results = cx.decide(users(&request).collect(), false, |delta, (user, is_repeated)| {
        let (mechanism, upsertion) = first_changes[user];
        let hash =
            Hash::try_from(i32::from(mechanism)).map_err(|_| SecurityError::UnknownMechanism)?;
        let credential = upsertion.map(|it| credential(hash, it)).transpose()?;
        if is_repeated {
            delta.check_credential(user, hash, credential.as_ref())?;
            return Err(SecurityError::RepeatedUser);
        }
        delta.set_credential(user, hash, credential)
    });
    let answers = users(&request).zip(results.await).map(|((user, _), result)| {
        AlterUserScramCredentialsResult::default()
            .with_user(user.clone())
            .with_error_code(error_code(&result))
            .with_error_message(error_message(&result))
    });
    AlterUserScramCredentialsResponse::default().with_results(answers.collect())
}

/// The users that the request names, each with whether it is named more than once.
pub(in crate::api) fn users(
    request: &AlterUserScramCredentialsRequest,
) -> impl Iterator<Item = (&StrBytes, bool)> {
    let deleted = request.deletions.iter().map(|it| &it.name);
    distinct(deleted.chain(request.upsertions.iter().map(|it| &it.name)), |&name| name)
}

fn credential(hash: Hash, sent: &ScramCredentialUpsertion) -> Result<Credential, SecurityError> {
    let iterations = u32::try_from(sent.iterations).ok().filter(|count| ITERATIONS.contains(count));
    let iterations = iterations
        .ok_or(SecurityError::Unacceptable("The iterations must be from 4096 to 16384."))?;
    if sent.salt.len() > MAX_SALT_BYTES {
        return Err(SecurityError::Unacceptable("The salt is longer than 256 bytes."));
    }
    Ok(Credential::from_salted(hash, &sent.salted_password, &sent.salt, iterations))
}
