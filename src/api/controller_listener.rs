//! Kafka's admin APIs on a controller's listener, for tools with `--bootstrap-controller`
//! (KIP-919). They are the `decide` and `respond` rows of the table.
//!
//! As in Kafka, a standby controller forwards nothing. It answers NOT_CONTROLLER, and the client
//! finds the active one with DescribeCluster.
//!
//! Invariant: a caller that is not a node gets only what ACLs allow, even if this controller has no
//! authorizer.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;

use super::admin_context::{AdminContext, AdminError};
use super::dispatch::{find_api, read_header, refuse_version};
use super::endpoint::ControllerServices;
use super::local_context::{Listener, LocalContext};
use super::reply::Encoded;
use super::request::{HandlerResult, ReplyTo};
use super::table::APIS;
use super::{Peer, PeerRole, forward};
use crate::cluster::access::{Access, Identity, Privilege};
use crate::cluster::quorum::calls::Refusal;
use crate::protocol::wire::Frame;

/// Runs the request's first stage, and returns the second. An error closes the connection.
pub(super) async fn dispatch(
    services: &ControllerServices,
    peer: &Peer,
    frame: Frame,
) -> HandlerResult {
    let Frame { mut bytes, lease: _lease } = frame;
    let (row, reply_to) = find_api(&bytes)?;
    let api = &APIS[row];
    let version = reply_to.version;
    ensure!(
        api.is_on_controllers(),
        "a controller's listener does not serve {}; clients must connect to a broker, and tools \
         need --bootstrap-controller here",
        api.name
    );
    if !api.versions.contains(&version) {
        return refuse_version(reply_to);
    }

    let pending = async {
        let client_id = read_header(&mut bytes, reply_to)?.client_id.unwrap_or_default();
        let identity = identity_of(peer);
        if let Some(respond) = api.respond {
            let access = Access::new(&identity, (api.name, api.needs), || services.quorum.image());
            let listener = Listener::Controller(services);
            return respond(
                LocalContext { listener, identity: &identity, reply_to },
                access,
                bytes,
            );
        }
        let reply = decide(services, identity, &client_id, reply_to, bytes).await?;
        forward::apply_mutation_quota(peer, api.key, &reply)?;
        reply_to.reply_later(async { reply })
    };
    pending.await.with_context(|| format!("bad {} request of version {version}", api.name))
}

/// The brokers may have an authorizer that this controller lacks, and their users may be able to
/// log in here. They must not get around their ACLs that way.
fn identity_of(peer: &Peer) -> Arc<Identity> {
    if peer.identity.privilege == Privilege::NoAuthorizer && peer.role != PeerRole::Node {
        Arc::new(Identity { privilege: Privilege::Listed, ..Identity::clone(&peer.identity) })
    } else {
        peer.identity.clone()
    }
}

async fn decide(
    services: &ControllerServices,
    identity: Arc<Identity>,
    client_id: &str,
    ReplyTo { api, version, .. }: ReplyTo,
    body: Bytes,
) -> anyhow::Result<Encoded> {
    let ControllerServices { env, config, quorum, .. } = services;
    let client = Some((identity.clone(), client_id));
    let decision = async {
        // A deposed controller must not answer from a stale image.
        quorum.confirm_leadership().await?;
        forward::run_on_active(services, client, (api, version), body.clone()).await
    };
    match quorum.while_active(decision).await {
        Ok(reply) => Ok(reply),
        Err(Refusal::Unavailable) => {
            let admin =
                AdminContext::new(env, config, quorum.image(), (api, version), Some(identity));
            forward::run_without_controller(admin, AdminError::NotActive, body).await
        }
        Err(refusal) => bail!("{refusal}"),
    }
}
