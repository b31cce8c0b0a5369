//! SCRAM users. A password is salted here, and never sent.

use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest,
};
use serde::Serialize;

use super::{Admin, Result, check_code, only_result, wire};
use crate::config::Secret;
use crate::security::random_bytes;
use crate::security::scram::Hash;

#[derive(Serialize)]
pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) credentials: Vec<Credential>,
}

#[derive(Serialize)]
pub(crate) struct Credential {
    #[serde(skip)]
    pub(crate) hash: Hash,
    pub(crate) mechanism: &'static str,
    pub(crate) iterations: i32,
}

impl Admin {
    pub(crate) async fn users(&self) -> Result<Vec<User>> {
        let request = DescribeUserScramCredentialsRequest::default().with_users(None);
        let results = self.retry_any(&request, |reply| {
            check_code(reply.error_code, reply.error_message.as_ref()).map(|()| reply.results)
        });
        let users = results.await?.into_iter().map(|user| {
            let credentials = user.credential_infos.iter().filter_map(|it| {
                let hash = Hash::try_from(i32::from(it.mechanism)).ok()?;
                Some(Credential {
                    hash,
                    mechanism: hash.mechanism().name(),
                    iterations: it.iterations,
                })
            });
            User { name: user.user.to_string(), credentials: credentials.collect() }
        });
        let mut users: Vec<_> = users.collect();
        users.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(users)
    }

    pub(crate) async fn set_password(
        &self,
        user: &str,
        hash: Hash,
        password: &Secret,
        iterations: u16,
    ) -> Result<()> {
        let salt = random_bytes::<24>();
        let credential = ScramCredentialUpsertion::default()
            .with_name(wire(user))
            .with_mechanism(hash as i8)
            .with_iterations(iterations.into())
            .with_salt(salt.to_vec().into())
            .with_salted_password(hash.salted(password, &salt, iterations.into()).into());
        self.alter_user(
            AlterUserScramCredentialsRequest::default().with_upsertions(vec![credential]),
        )
        .await
    }

    pub(crate) async fn delete_password(&self, user: &str, hash: Hash) -> Result<()> {
        let deletion =
            ScramCredentialDeletion::default().with_name(wire(user)).with_mechanism(hash as i8);
        self.alter_user(AlterUserScramCredentialsRequest::default().with_deletions(vec![deletion]))
            .await
    }

    /// Makes one change. Kafka refuses a request that names a user twice, so changes are not
    /// batched.
    async fn alter_user(&self, request: AlterUserScramCredentialsRequest) -> Result<()> {
        self.retry_any(&request, |reply| {
            let result = only_result(reply.results)?;
            check_code(result.error_code, result.error_message.as_ref())
        })
        .await
    }
}
