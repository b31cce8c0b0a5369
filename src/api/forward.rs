//! Forwards an admin request to the active controller, with its sender's identity, and runs it
//! there. This is klamm's form of Kafka's Envelope (KIP-590).
//!
//! Invariant: the controller checks the sender against the controller's ACLs. They apply if either
//! the broker or the controller has an authorizer.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use bytes::{Buf, Bytes};
use kafka_protocol::messages::ApiKey;
use prost::Message;

use super::admin_context::{AdminContext, AdminError};
use super::cluster::add_raft_voter;
use super::config::listener_security;
use super::endpoint::ControllerServices;
use super::reply::Encoded;
use super::request::{HandlerResult, ReplyTo, Request};
use super::table::APIS;
use super::{Peer, Services, mirror};
use crate::cluster::access::{Access, Identity};
use crate::cluster::metadata::QuotaType;
use crate::cluster::quorum::calls::{Answer, Forward, Refusal, Sender};
use crate::protocol::extensions::PrivateApi;

/// Long enough for a controller election, and shorter than the clients' request timeout.
const FORWARD_TIMEOUT: Duration = Duration::from_secs(15);
/// The APIs under `controller_mutation_rate` (KIP-599). Their replies begin with the throttle time
/// that the controller has set.
const MUTATIONS: [ApiKey; 3] =
    [ApiKey::CreateTopics, ApiKey::DeleteTopics, ApiKey::CreatePartitions];
/// The APIs that a controller of metadata level 1 cannot read.
const NEW_IN_LEVEL_2: &[ApiKey] = &[
    ApiKey::UnregisterController,
    ApiKey::CreateDelegationToken,
    ApiKey::RenewDelegationToken,
    ApiKey::ExpireDelegationToken,
];

impl Request<'_> {
    pub(super) fn sender(&self) -> Sender {
        Sender::of(&self.peer.identity, &self.client_id)
    }
}

/// The broker's half: the `handle` of every row that names a `decide` function.
pub(super) async fn forward(cx: Request<'_>, access: Access) -> HandlerResult {
    let services = cx.services;
    let ReplyTo { api, version, .. } = cx.reply_to;
    let fail = |error| {
        let image = services.partitions.view().image.clone();
        let identity = Some(cx.peer.identity.clone());
        let admin =
            AdminContext::new(&services.env, &services.config, image, (api, version), identity);
        run_without_controller(admin, error, cx.body.clone())
    };
    if NEW_IN_LEVEL_2.contains(&api) && services.controller_client.image().level < 2 {
        let reply = fail(AdminError::Upgrading).await?;
        return cx.reply(reply);
    }
    if let Err(error) = listener_security::check(&cx, &access).await {
        let reply = fail(error.into()).await?;
        return cx.reply(reply);
    }
    let (sent_version, body) = match api {
        ApiKey::AddRaftVoter => (0, add_raft_voter::to_version_0(cx.body.clone(), version)?),
        _ => (version, cx.body.clone()),
    };
    let forwarded = services.forward(Some(cx.sender()), api, sent_version, body, FORWARD_TIMEOUT);
    let reply = match forwarded.await {
        Ok(reply) => Encoded(reply),
        Err(Refusal::Unavailable) => fail(Refusal::Unavailable.into()).await?,
        Err(refusal) => bail!("{refusal}"),
    };
    apply_mutation_quota(cx.peer, api, &reply)?;
    cx.reply(reply)
}

/// Mutes the connection for the throttle time in the controller's reply.
pub(super) fn apply_mutation_quota(
    peer: &Peer,
    api: ApiKey,
    reply: &Encoded,
) -> anyhow::Result<()> {
    if MUTATIONS.contains(&api) {
        let throttle_ms = reply.0.clone().try_get_u32()?;
        peer.throttle.mute(Duration::from_millis(throttle_ms.into()));
    }
    Ok(())
}

/// The controller's half. `Unavailable` makes the broker try the next active controller.
pub(super) async fn answer(
    services: &ControllerServices,
    request: Forward,
) -> Result<Option<Answer>, Refusal> {
    let client = request.sender.as_ref().map(|sender| {
        (Arc::new(sender.identity(&services.config.security)), sender.client_id.as_str())
    });
    if request.api_key == PrivateApi::Mirror as i32 {
        let reply = mirror::decide(services, client.map(|(identity, _)| identity), request.body);
        return Ok(Some(Answer::Forwarded(reply.await?.encode_to_vec().into())));
    }
    let api = ApiKey::try_from(request.api_key as i16).map_err(|()| Refusal::Malformed)?;
    let reply =
        run_on_active(services, client, (api, request.version as i16), request.body).await?;
    Ok(Some(Answer::Forwarded(reply.0)))
}

/// Runs a request on the active controller. `client` has its sender's identity and client id.
pub(super) async fn run_on_active(
    services: &ControllerServices,
    client: Option<(Arc<Identity>, &str)>,
    (api, version): (ApiKey, i16),
    body: Bytes,
) -> Result<Encoded, Refusal> {
    let ControllerServices { env, config, quorum, quotas, .. } = services;
    let identity = client.as_ref().map(|(identity, _)| identity.clone());
    let mut admin = AdminContext::new(env, config, quorum.image(), (api, version), identity);
    admin.quorum = Some(quorum);
    if MUTATIONS.contains(&api)
        && let Some((identity, client_id)) = client
    {
        let user = identity.principal.name();
        admin.mutations = quotas.of_client(&admin.image, QuotaType::Mutations, user, client_id);
    }
    let reply = run(&admin, body).await.map_err(|_| Refusal::Malformed)?;
    if admin.lost_leadership.into_inner() { Err(Refusal::Unavailable) } else { Ok(reply) }
}

/// Runs the handler on this node. Each of its decisions fails with `error`, which gives an error
/// reply of the right shape.
pub(super) async fn run_without_controller(
    mut admin: AdminContext<'_>,
    error: AdminError,
    body: Bytes,
) -> anyhow::Result<Encoded> {
    admin.without_quorum = error;
    run(&admin, body).await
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
