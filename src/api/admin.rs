//! Requests that the controller decides. Any broker takes them, and forwards them as they came.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::bail;
use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::buf::ByteBufMut;
use kafka_protocol::protocol::{Decodable, Encodable};

use super::Services;
use super::request::{Envelope, Outcome, Request};
use super::table::APIS;
use crate::config::Config;
use crate::controller::{BrokerError, Draft, TopicError};
use crate::env::Env;
use crate::metadata::Image;
use crate::quorum::calls::{Answer, Forward, Refusal};
use crate::quorum::{Quorum, VoterError};
use crate::wire;

/// Long enough for an election, and shorter than clients wait.
const FORWARD_WITHIN: Duration = Duration::from_secs(15);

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
}

/// What an admin handler is given. It runs on the active controller. If none can be reached it
/// runs on the broker, where every decision fails, so that the reply still has the right shape.
pub(super) struct Admin<'a> {
    pub(super) env: &'a Env,
    pub(super) config: &'a Config,
    pub(super) image: Arc<Image>,
    pub(super) version: i16,
    api: ApiKey,
    quorum: Option<&'a Quorum>,
    /// The broker should try again with the next controller.
    has_lost_lead: AtomicBool,
}

impl Admin<'_> {
    pub(super) fn quorum(&self) -> Result<&Quorum, AdminError> {
        Ok(self.quorum.ok_or(Refusal::Unavailable)?)
    }

    /// Decides on each item in turn, and commits what was accepted unless `validate_only`.
    pub(super) async fn decide<I, T, E: Into<AdminError>>(
        &self,
        items: Vec<I>,
        validate_only: bool,
        decide: impl Fn(&mut Draft, I) -> Result<T, E>,
    ) -> Vec<Result<T, AdminError>> {
        let count = items.len();
        let decide_all = |draft: &mut Draft| {
            items.into_iter().map(|item| decide(draft, item).map_err(Into::into)).collect()
        };
        let results = match self.quorum {
            Some(quorum) if validate_only => Ok(decide_all(&mut quorum.draft())),
            Some(quorum) => quorum.propose(decide_all).await,
            None => Err(Refusal::Unavailable),
        };
        results.unwrap_or_else(|refusal| {
            self.has_lost_lead.store(true, Ordering::Relaxed);
            (0..count).map(|_| Err(refusal.into())).collect()
        })
    }

    pub(super) fn decode<T: Decodable>(&self, mut body: Bytes) -> anyhow::Result<T> {
        wire::decode(&mut body, self.version, self.api.request_header_version(self.version) >= 2)
    }
}

/// A message that is encoded already.
pub(super) struct Encoded(pub(super) Bytes);

impl Encoded {
    pub(super) fn new(message: &impl Encodable, version: i16) -> anyhow::Result<Self> {
        let mut bytes = BytesMut::new();
        message.encode(&mut bytes, version)?;
        Ok(Self(bytes.freeze()))
    }
}

impl Encodable for Encoded {
    fn encode<B: ByteBufMut>(&self, out: &mut B, _: i16) -> anyhow::Result<()> {
        out.put_slice(&self.0);
        Ok(())
    }

    fn compute_size(&self, _: i16) -> anyhow::Result<usize> {
        Ok(self.0.len())
    }
}

/// The broker's half.
pub(super) async fn forward(cx: Request<'_>) -> Outcome {
    let (services, Envelope { api, version, .. }) = (cx.services, cx.envelope);
    let reply = match services.forward(api, version, cx.body.clone(), FORWARD_WITHIN).await {
        Ok(reply) => Encoded(reply),
        Err(Refusal::Unavailable) => {
            let image = services.partitions.view().image.clone();
            let admin = Admin {
                env: &services.env,
                config: &services.config,
                image,
                version,
                api,
                quorum: None,
                has_lost_lead: false.into(),
            };
            run(&admin, cx.body.clone()).await?
        }
        Err(refusal) => bail!("{refusal}"),
    };
    cx.reply(reply)
}

/// The controller's half.
pub(super) async fn answer(
    env: &Env,
    config: &Config,
    quorum: &Quorum,
    request: Forward,
) -> Result<Option<Answer>, Refusal> {
    let (api, version) = (
        ApiKey::try_from(request.api_key as i16).map_err(|()| Refusal::Malformed)?,
        request.version as i16,
    );
    let admin = Admin {
        env,
        config,
        image: quorum.image(),
        version,
        api,
        quorum: Some(quorum),
        has_lost_lead: false.into(),
    };
    let Encoded(reply) = run(&admin, request.body).await.map_err(|_| Refusal::Malformed)?;
    if admin.has_lost_lead.into_inner() {
        Err(Refusal::Unavailable)
    } else {
        Ok(Some(Answer::Forwarded(reply)))
    }
}

async fn run(admin: &Admin<'_>, body: Bytes) -> anyhow::Result<Encoded> {
    let row = APIS.iter().find(|api| api.key == admin.api && api.versions.contains(&admin.version));
    match row.and_then(|api| api.decide) {
        Some(decide) => decide(admin, body).await,
        None => bail!("the controller does not decide this request"),
    }
}

impl Services {
    /// Returns the controller's reply, once this broker serves its outcome.
    pub(super) async fn forward(
        &self,
        api: ApiKey,
        version: i16,
        body: Bytes,
        within: Duration,
    ) -> Result<Bytes, Refusal> {
        let request = Forward { api_key: api as i32, version: version.into(), body };
        let (reply, version) = self.link.forward(request, within).await?;
        let _ = tokio::time::timeout(within, self.partitions.view_at(version)).await;
        Ok(reply)
    }
}
