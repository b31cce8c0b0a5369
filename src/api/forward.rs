//! Forwards an admin request to the active controller, with its sender's identity, and runs it
//! there. This is klamm's form of Kafka's Envelope (KIP-590).
//!
//! Invariant: the controller checks the sender against the controller's ACLs. They apply if either
//! the broker or the controller has an authorizer.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use bytes::{Buf, Bytes};
use kafka_protocol::messages::ApiKey;

use super::Services;
use super::admin_context::AdminContext;
use super::cluster::add_raft_voter;
use super::endpoint::ControllerServices;
use super::reply::Encoded;
use super::request::{HandlerResult, ReplyTo, Request};
use super::table::APIS;
use crate::cluster::access::{Access, Identity, Privilege};
use crate::cluster::metadata::QuotaType;
use crate::cluster::quorum::calls::{Answer, Forward, Refusal, Sender};
use crate::security::Principal;

/// Long enough for a controller election, and shorter than the clients' request timeout.
const FORWARD_TIMEOUT: Duration = Duration::from_secs(15);
/// The APIs under `controller_mutation_rate` (KIP-599). Their replies begin with the throttle time
/// that the controller has set.
const MUTATIONS: [ApiKey; 3] =
    [ApiKey::CreateTopics, ApiKey::DeleteTopics, ApiKey::CreatePartitions];

impl Request<'_> {
    pub(super) fn sender(&self) -> Sender {
        let identity = &self.peer.identity;
        Sender {
            user: identity.principal.name().to_owned(),
            host: identity.host.to_string(),
            listener: identity.listener.to_string(),
            privilege: identity.privilege.into(),
            client_id: self.client_id.to_string(),
        }
    }
}

/// The broker's half: the `handle` of every row that names a `decide` function.
pub(super) async fn forward(cx: Request<'_>) -> HandlerResult {
    let services = cx.services;
    let ReplyTo { api, version, .. } = cx.reply_to;
    let (sent_version, body) = match api {
        ApiKey::AddRaftVoter => (0, add_raft_voter::to_version_0(cx.body.clone(), version)?),
        _ => (version, cx.body.clone()),
    };
    let forwarded = services.forward(Some(cx.sender()), api, sent_version, body, FORWARD_TIMEOUT);
    let reply = match forwarded.await {
        Ok(reply) => Encoded(reply),
        Err(Refusal::Unavailable) => {
            // Without a controller, the handler runs here. Each of its decisions then fails, which
            // gives an error reply of the right shape.
            let image = services.partitions.view().image.clone();
            let identity = Some(cx.peer.identity.clone());
            let admin =
                AdminContext::new(&services.env, &services.config, image, (api, version), identity);
            run(&admin, cx.body.clone()).await?
        }
        Err(refusal) => bail!("{refusal}"),
    };
    if MUTATIONS.contains(&api) {
        let throttle_ms = reply.0.clone().try_get_u32()?;
        cx.peer.throttle.mute(Duration::from_millis(throttle_ms.into()));
    }
    cx.reply(reply)
}

/// The controller's half. `Unavailable` makes the broker try the next active controller.
pub(super) async fn answer(
    services: &ControllerServices,
    request: Forward,
) -> Result<Option<Answer>, Refusal> {
    let ControllerServices { env, config, quorum, quotas, .. } = services;
    let api = ApiKey::try_from(request.api_key as i16).map_err(|()| Refusal::Malformed)?;
    let identity = request.sender.as_ref().map(|sender| {
        let principal = Principal::user(&sender.user);
        let privilege = match sender.privilege() {
            Privilege::NoAuthorizer => Privilege::of(&principal, &config.security),
            by_the_broker => by_the_broker,
        };
        let host = sender.host.parse().unwrap_or(IpAddr::V4(Ipv4Addr::UNSPECIFIED));
        Arc::new(Identity { principal, host, listener: sender.listener.as_str().into(), privilege })
    });
    let mut admin =
        AdminContext::new(env, config, quorum.image(), (api, request.version as i16), identity);
    admin.quorum = Some(quorum);
    if MUTATIONS.contains(&api)
        && let Some(sender) = &request.sender
    {
        admin.mutations =
            quotas.of_client(&admin.image, QuotaType::Mutations, &sender.user, &sender.client_id);
    }
    let Encoded(reply) = run(&admin, request.body).await.map_err(|_| Refusal::Malformed)?;
    if admin.lost_leadership.into_inner() {
        Err(Refusal::Unavailable)
    } else {
        Ok(Some(Answer::Forwarded(reply)))
    }
}

/// Calls the `decide` function of the request's row.
async fn run(admin: &AdminContext<'_>, body: Bytes) -> anyhow::Result<Encoded> {
    let row = APIS.iter().find(|api| api.key == admin.api && api.versions.contains(&admin.version));
    let (row, decide) = row
        .and_then(|row| Some((row, row.decide?)))
        .context("the controller does not decide this request")?;
    let access = |identity| Access::new(identity, (row.name, row.needs), || admin.image.clone());
    decide(admin, admin.identity.as_ref().map(access).unwrap_or_default(), body).await
}

impl Services {
    /// Returns the controller's reply, after waiting for this broker to apply the resulting
    /// metadata, so that the client's next request sees the change. Without a `sender` the request
    /// is the broker's own, and no ACL applies.
    pub(super) async fn forward(
        &self,
        sender: Option<Sender>,
        api: ApiKey,
        version: i16,
        body: Bytes,
        timeout: Duration,
    ) -> Result<Bytes, Refusal> {
        let request = Forward { api_key: api as i32, version: version.into(), body, sender };
        let (reply, image_version) = self.controller_client.forward(request, timeout).await?;
        let _ = tokio::time::timeout(timeout, self.partitions.view_at(image_version)).await;
        Ok(reply)
    }
}
