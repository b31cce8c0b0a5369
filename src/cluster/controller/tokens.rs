//! Creates, renews and expires delegation tokens (KIP-48).

use std::time::Duration;

use prost::Message;

use super::MetadataDelta;
use super::security::MAX_NAME_BYTES;
use crate::base::types::Timestamp;
use crate::cluster::metadata::SecurityRecord;
use crate::config::DelegationConfig;
use crate::security::delegation::{DelegationToken, Verifiers};

/// A snapshot of the whole image travels in one frame. A usual token takes about 400 bytes.
const MAX_BYTES: usize = 16 << 20;
/// Every user may create tokens, and one must not take the room of all others.
const MAX_BYTES_PER_REQUESTER: usize = MAX_BYTES / 4;
const MAX_RENEWERS: usize = 100;
/// The metadata level from which nodes know [`SecurityRecord::Token`].
const TOKEN_LEVEL: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum TokenError {
    #[error("delegation.token.secret.key is not set")]
    Disabled,
    #[error("some nodes run a release without delegation tokens")]
    Upgrading,
    #[error("the token names too many users, or one whose name is too long")]
    TooLarge,
    #[error("the cluster or the requester has as many tokens as it may")]
    TooMany,
    #[error("there is no such token")]
    NotFound,
    #[error("the token has expired")]
    Expired,
    #[error("the user is neither the token's owner nor one of its renewers")]
    NotRenewer,
}

/// Users are named without `User:`.
pub(crate) struct NewToken {
    pub(crate) id: String,
    pub(crate) owner: String,
    pub(crate) requester: String,
    pub(crate) renewers: Vec<String>,
    /// The settings give the default, which is also the limit.
    pub(crate) max_lifetime: Option<Duration>,
    pub(crate) verifiers: Verifiers,
}

#[derive(Clone, Copy)]
pub(crate) enum TokenChange {
    /// For this long from now. The settings give the default, which is also the limit.
    Renew(Option<Duration>),
    /// As in Kafka, this can also postpone the expiry.
    ExpireIn(Duration),
    Delete,
}

impl MetadataDelta {
    pub(crate) fn create_token(
        &mut self,
        new: NewToken,
        config: &DelegationConfig,
        now: Timestamp,
    ) -> Result<DelegationToken, TokenError> {
        let NewToken { id, owner, requester, renewers, max_lifetime, verifiers } = new;
        if self.image.level < TOKEN_LEVEL {
            return Err(TokenError::Upgrading);
        }
        let has_long_name =
            renewers.iter().chain([&owner, &requester]).any(|name| name.len() > MAX_NAME_BYTES);
        if has_long_name || renewers.len() > MAX_RENEWERS {
            return Err(TokenError::TooLarge);
        }
        self.check_room_for_token(&requester)?;
        let max_time_ms = millis_after(now, at_most(max_lifetime, config.max_lifetime));
        let token = DelegationToken {
            id,
            owner,
            requester,
            renewers,
            issue_time_ms: now.0,
            expiry_time_ms: millis_after(now, config.renewal_period).min(max_time_ms),
            max_time_ms,
            verifiers,
        };
        self.push_security(SecurityRecord::Token(Box::new(token.clone())));
        Ok(token)
    }

    fn check_room_for_token(&self, requester: &str) -> Result<(), TokenError> {
        let mut all_bytes = 0;
        let mut own_bytes = 0;
        for token in self.image.security.users.tokens.iter() {
            let bytes = token.encoded_len();
            all_bytes += bytes;
            if token.requester == requester {
                own_bytes += bytes;
            }
        }
        let has_room = all_bytes < MAX_BYTES && own_bytes < MAX_BYTES_PER_REQUESTER;
        if has_room { Ok(()) } else { Err(TokenError::TooMany) }
    }

    /// Changes the token with this HMAC at the request of `user`. Returns its new expiry time.
    pub(crate) fn change_token(
        &mut self,
        (hmac, user): (&[u8], &str),
        change: TokenChange,
        config: &DelegationConfig,
        now: Timestamp,
    ) -> Result<Timestamp, TokenError> {
        let key = config.key.as_ref().ok_or(TokenError::Disabled)?;
        let tokens = &self.image.security.users.tokens;
        let mut token = tokens.by_hmac(key, hmac).ok_or(TokenError::NotFound)?.clone();
        let may_change = token.owner == user || token.renewers.iter().any(|name| name == user);
        let has_expired = token.time_left(now).is_none();
        // The order of the errors is Kafka's.
        let period = match change {
            TokenChange::Renew(_) if has_expired => return Err(TokenError::Expired),
            _ if !may_change => return Err(TokenError::NotRenewer),
            TokenChange::Delete => {
                self.push_security(SecurityRecord::RemoveToken(token.id));
                return Ok(now);
            }
            _ if has_expired => return Err(TokenError::Expired),
            TokenChange::Renew(period) => at_most(period, config.renewal_period),
            TokenChange::ExpireIn(period) => period,
        };
        let expiry_time_ms = millis_after(now, period).min(token.max_time_ms);
        token.expiry_time_ms = expiry_time_ms;
        self.push_security(SecurityRecord::Token(Box::new(token)));
        Ok(Timestamp(expiry_time_ms))
    }

    pub(crate) fn delete_expired_tokens(&mut self, now: Timestamp) {
        let tokens = self.image.security.users.tokens.clone();
        for token in tokens.iter().filter(|token| token.time_left(now).is_none()) {
            self.push_security(SecurityRecord::RemoveToken(token.id.clone()));
        }
    }
}

fn at_most(wanted: Option<Duration>, limit: Duration) -> Duration {
    wanted.map_or(limit, |wanted| wanted.min(limit))
}

fn millis_after(now: Timestamp, span: Duration) -> i64 {
    now.0.saturating_add(span.as_millis().try_into().unwrap_or(i64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::metadata::stored::StoredRecord;
    use crate::cluster::metadata::{Image, Record};
    use crate::config::Config;

    struct Rig {
        delta: MetadataDelta,
        config: Config,
        verifiers: Verifiers,
    }

    impl Rig {
        fn at_level(level: u32) -> Self {
            let config = Config::with(&["delegation.token.secret.key=key"]).unwrap();
            let mut delta =
                MetadataDelta::new(Image::default(), config.cluster.policy, Default::default());
            delta.raise_level(level);
            Self { delta, config, verifiers: Verifiers::new(b"hmac") }
        }

        /// The names of the renewers are as long as they may be.
        fn create(&mut self, requester: &str, renewers: usize) -> Result<(), TokenError> {
            let new = NewToken {
                id: self.delta.records().len().to_string(),
                owner: "owner".to_owned(),
                requester: requester.to_owned(),
                renewers: vec!["r".repeat(MAX_NAME_BYTES); renewers],
                max_lifetime: None,
                verifiers: self.verifiers.clone(),
            };
            self.delta.create_token(new, &self.config.security.delegation, Timestamp(0)).map(drop)
        }

        fn count_until_refused(&mut self, requester: &str) -> usize {
            (0..1000).take_while(|_| self.create(requester, MAX_RENEWERS).is_ok()).count()
        }
    }

    #[test]
    fn no_token_is_created_while_a_node_could_not_read_it() {
        assert_eq!(Rig::at_level(1).create("ann", 0), Err(TokenError::Upgrading));
    }

    #[test]
    fn one_requester_cannot_take_all_the_room_and_expiry_frees_it() {
        let mut rig = Rig::at_level(2);
        assert_eq!(rig.create("a", MAX_RENEWERS + 1), Err(TokenError::TooLarge));
        let counts = ["a", "b", "c", "d", "e"].map(|name| rig.count_until_refused(name));
        assert_eq!(counts, [41, 41, 41, 40, 0]);
        let expiry = millis_after(Timestamp(0), rig.config.security.delegation.renewal_period);
        rig.delta.delete_expired_tokens(Timestamp(expiry));
        assert_eq!(rig.create("e", 0), Err(TokenError::TooMany));
        rig.delta.delete_expired_tokens(Timestamp(expiry + 1));
        assert_eq!(rig.create("a", 0), Ok(()));
    }

    #[test]
    fn a_snapshot_keeps_tokens_and_former_voters() {
        let mut rig = Rig::at_level(2);
        rig.create("ann", 2).unwrap();
        rig.delta.add_former_voter(crate::base::types::BrokerId(7));
        let mut restored = Image::default();
        for record in rig.delta.image().to_records() {
            let bytes = StoredRecord::from(record).encode_to_vec();
            restored
                .apply(Record::try_from(StoredRecord::decode(&bytes[..]).unwrap()).unwrap())
                .unwrap();
        }
        assert_eq!(&restored, rig.delta.image());
    }
}
