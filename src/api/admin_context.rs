//! What a `decide` handler is given, and how it changes the cluster's metadata.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use bytes::Bytes;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::Decodable;

use super::api_error::ApiError;
use super::errors;
use crate::base::env::Env;
use crate::cluster::access::{Identity, Meter, audit};
use crate::cluster::controller::{BrokerError, MetadataDelta, TopicError};
use crate::cluster::metadata::Image;
use crate::cluster::quorum::calls::Refusal;
use crate::cluster::quorum::{Quorum, VoterError};
use crate::config::Config;
use crate::protocol::wire;

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum AdminError {
    #[error(transparent)]
    Topic(#[from] TopicError),
    #[error(transparent)]
    Broker(#[from] BrokerError),
    #[error(transparent)]
    Voter(#[from] VoterError),
    #[error(transparent)]
    Controller(#[from] Refusal),
    #[error("This controller is not the active one.")]
    NotActive,
    #[error("Some nodes run an earlier release of klamm; upgrade them first.")]
    Upgrading,
}

/// The context of a `decide` handler, which normally runs on the active controller. If it cannot,
/// it runs on the node that the client called, with no `quorum`, and every decision fails.
pub(super) struct AdminContext<'a> {
    pub(super) env: &'a Env,
    pub(super) config: &'a Config,
    pub(super) image: Arc<Image>,
    pub(super) version: i16,
    pub(super) api: ApiKey,
    /// The client that sent the request. `None` if it is a broker's own.
    pub(super) identity: Option<Arc<Identity>>,
    pub(super) quorum: Option<&'a Quorum>,
    /// The error of every decision if there is no `quorum`.
    pub(super) without_quorum: AdminError,
    /// The client's `controller_mutation_rate` quota.
    pub(super) mutations: Option<Meter>,
    throttle_ms: AtomicI32,
    /// Set if this controller was not active, or could not commit. The broker then tries the next
    /// one.
    pub(super) lost_leadership: AtomicBool,
}

impl<'a> AdminContext<'a> {
    pub(super) fn new(
        env: &'a Env,
        config: &'a Config,
        image: Arc<Image>,
        (api, version): (ApiKey, i16),
        identity: Option<Arc<Identity>>,
    ) -> Self {
        Self {
            env,
            config,
            image,
            version,
            api,
            identity,
            quorum: None,
            without_quorum: Refusal::Unavailable.into(),
            mutations: None,
            throttle_ms: AtomicI32::new(0),
            lost_leadership: AtomicBool::new(false),
        }
    }

    pub(super) fn quorum(&self) -> Result<&Quorum, AdminError> {
        self.quorum.ok_or_else(|| self.without_quorum.clone())
    }

    /// Calls `decide` for each item in turn, on one metadata delta, so that later items see earlier
    /// ones. Commits the delta through Raft, unless `validate_only`. Returns a result for each
    /// item.
    pub(super) async fn decide<I, T, E: Into<ApiError>>(
        &self,
        items: Vec<I>,
        validate_only: bool,
        decide: impl Fn(&mut MetadataDelta, I) -> Result<T, E>,
    ) -> Vec<Result<T, ApiError>> {
        let count = items.len();
        let decide_all = |delta: &mut MetadataDelta| {
            let before = delta.image().clone();
            let results =
                items.into_iter().map(|item| decide(delta, item).map_err(Into::into)).collect();
            // The audit log is written before the commit. This task can be cancelled while it waits
            // for that, and the change would still take effect.
            if !validate_only && let Some(who) = &self.identity {
                audit::records(
                    who,
                    &format!("{:?}", self.api),
                    (&before, delta.image()),
                    delta.records(),
                );
            }
            results
        };
        let results = match self.quorum() {
            Ok(quorum) if validate_only => Ok(decide_all(&mut quorum.delta())),
            Ok(quorum) => quorum.propose(decide_all).await.map_err(AdminError::from),
            Err(error) => Err(error),
        };
        results.unwrap_or_else(|error| {
            self.lost_leadership.store(true, Ordering::Relaxed);
            (0..count).map(|_| Err(error.clone().into())).collect()
        })
    }

    /// [`Self::decide`] for a request with one item, which is always committed.
    pub(super) async fn decide_one<I, T, E: Into<ApiError>>(
        &self,
        item: I,
        decide: impl Fn(&mut MetadataDelta, I) -> Result<T, E>,
    ) -> Result<T, ApiError> {
        self.decide(vec![item], false, decide).await.pop().expect("each item has a result")
    }

    pub(super) fn audit(&self, change: impl std::fmt::Display) {
        if let Some(identity) = &self.identity {
            audit::change(identity, &format!("{:?}", self.api), change);
        }
    }

    /// Makes a change under the controller mutation quota (KIP-599). `change` also returns how many
    /// partitions it has created or deleted. From version `strict_from` of the API on, a client
    /// over its quota is refused. With older versions it is only throttled.
    pub(super) fn mutate<T>(
        &self,
        strict_from: i16,
        validate_only: bool,
        change: impl FnOnce() -> Result<(T, usize), TopicError>,
    ) -> Result<T, ApiError> {
        let meter = match &self.mutations {
            Some(meter) if !validate_only => meter,
            _ => return Ok(change()?.0),
        };
        let throttle = |wait: std::time::Duration| {
            self.throttle_ms.store(wait.as_millis() as i32, Ordering::Relaxed)
        };
        let is_strict = self.version >= strict_from;
        let debt = meter.debt();
        if is_strict && !debt.is_zero() {
            throttle(debt);
            Err(errors::HandlerError(
                Code::ThrottlingQuotaExceeded,
                "The throttling quota has been exceeded.",
            ))?;
        }
        let (outcome, partitions) = change()?;
        let wait = meter.charge(partitions as f64);
        if !is_strict {
            throttle(wait);
        }
        Ok(outcome)
    }

    pub(super) fn throttle_ms(&self) -> i32 {
        self.throttle_ms.load(Ordering::Relaxed)
    }

    pub(super) fn decode<T: Decodable>(&self, mut body: Bytes) -> anyhow::Result<T> {
        wire::decode_message(&mut body, self.version)
    }
}
