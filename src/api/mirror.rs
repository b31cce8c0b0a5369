//! `PrivateApi::Mirror`: the calls of `klamm mirror` and the console, and those between a mirror's
//! brokers. Kafka has no API for mirrors.
//!
//! Looking at a mirror needs Describe on the cluster. Anything that changes one, or that names a
//! source to connect to, needs Alter. That right already allows any ACL, so a source gains nothing
//! by the ACLs that a mirror copies.

use std::sync::Arc;

use anyhow::ensure;
use bytes::Bytes;
use kafka_protocol::ResponseError as Code;
use prost::Message;

use super::admin_context::AdminError;
use super::api_error::ApiError;
use super::endpoint::ControllerServices;
use super::errors::{HandlerError, KafkaError};
use super::{Peer, Services};
use crate::base::types::TopicId;
use crate::cluster::access::{Access, CLUSTER, Identity, Need, audit};
use crate::cluster::controller::{MetadataDelta, MirrorError};
use crate::cluster::metadata::{Image, Mirror, Operation, ResourceType};
use crate::cluster::quorum::calls::Refusal;
use crate::cluster::quorum::calls::Sender;
use crate::partition::PartitionError;
use crate::protocol::mirror::{Call, Change, ChangeKind, Reply, Request};

const API: &str = "Mirror";
const NEEDS: &[Need] =
    &[(Operation::Describe, ResourceType::Cluster), (Operation::Alter, ResourceType::Cluster)];
/// A client's call is decoded before its rights are known, so it must be small.
const MAX_CLIENT_CALL_BYTES: usize = 1 << 20;
const MALFORMED: HandlerError = HandlerError(Code::InvalidRequest, "the call is not understood");

/// The broker's half. An error closes the connection.
pub(super) async fn handle(services: &Services, peer: &Peer, body: Bytes) -> anyhow::Result<Reply> {
    let is_from_node = peer.is_node(&services.controller_client.image());
    ensure!(is_from_node || body.len() <= MAX_CLIENT_CALL_BYTES, "the call is larger than 1 MiB");
    let call = Call::decode(body)?;
    Ok(answer(services, peer, is_from_node, call).await.unwrap_or_else(failure))
}

async fn answer(
    services: &Services,
    peer: &Peer,
    is_from_node: bool,
    Call { mirror: name, request }: Call,
) -> Result<Reply, ApiError> {
    let image = services.partitions.view().image.clone();
    let access = Access::new(&peer.identity, (API, NEEDS), || image.clone());
    let request = request.ok_or(MALFORMED)?;
    match request {
        Request::Status(_) | Request::Compare(_) => access.check(Operation::Describe, CLUSTER)?,
        Request::Preview(_) | Request::Change(_) => access.check(Operation::Alter, CLUSTER)?,
        _ if is_from_node => {}
        _ => {
            audit::denied(&peer.identity, API, Operation::ClusterAction, CLUSTER);
            Err(HandlerError(Code::ClusterAuthorizationFailed, "only brokers make this call"))?;
        }
    }

    let mirrors = &services.mirrors;
    let invalid = |error: anyhow::Error| MirrorError::Invalid(format!("{error:#}"));
    let mut reply = Reply::default();
    match request {
        Request::Status(request) if name.is_empty() => {
            for mirror in image.mirrors.values() {
                reply.statuses.push(mirrors.status(mirror, request).await);
            }
        }
        Request::Status(request) => {
            reply.statuses.push(mirrors.status(find(&image, &name)?, request).await);
        }
        Request::Preview(settings) => {
            reply.preview = Some(mirrors.preview(&settings).await.map_err(invalid)?);
        }
        Request::Compare(request) => {
            let comparison = mirrors.compare(find(&image, &name)?, request).await;
            reply.comparison =
                Some(comparison.map_err(|error| match error.downcast_ref::<PartitionError>() {
                    Some(&cause) => ApiError::from(cause),
                    None => invalid(error).into(),
                })?);
        }
        Request::Change(Change { mut kind }) => {
            if image.level < 2 {
                Err(AdminError::Upgrading)?;
            }
            match &mut kind {
                Some(ChangeKind::Create(new)) => {
                    let probe = mirrors.probe(&new.settings.source, None);
                    new.source_cluster = probe.await.map_err(invalid)?;
                }
                Some(ChangeKind::SetSource(source)) => {
                    let cluster = find(&image, &name)?.source_cluster.clone();
                    mirrors.probe(source, Some(cluster)).await.map_err(invalid)?;
                }
                _ => {}
            }
            let call = Call { mirror: name, request: Some(Request::Change(Change { kind })) };
            let sender = Sender::of(&peer.identity, "");
            reply = mirrors.ask_controller(&call, Some(sender)).await?;
        }
        Request::BrokerReport(request) => {
            reply.report = Some(mirrors.report(find(&image, &name)?, request));
        }
        Request::CopyOffsets(offsets) => {
            reply.refused = mirrors.copy_offsets(offsets).await.map_err(invalid)?;
        }
        Request::Update(_) => Err(MALFORMED)?,
    }
    Ok(reply)
}

fn find<'a>(image: &'a Image, name: &str) -> Result<&'a Arc<Mirror>, MirrorError> {
    image.mirrors.get(name).ok_or_else(|| MirrorError::Unknown(name.to_owned()))
}

fn failure(error: ApiError) -> Reply {
    Reply { error_code: error.code().into(), error_message: error.to_string(), ..Reply::default() }
}

/// The controller's half. Without a `client`, the call is a broker's own.
pub(super) async fn decide(
    services: &ControllerServices,
    client: Option<Arc<Identity>>,
    body: Bytes,
) -> Result<Reply, Refusal> {
    let Call { mirror, request } = Call::decode(body).map_err(|_| Refusal::Malformed)?;
    let env = &services.env;
    let decision = |delta: &mut MetadataDelta| match (request, client) {
        (Some(Request::Change(Change { kind: Some(change) })), Some(client)) => {
            let before = delta.image().clone();
            let access = Access::new(&client, (API, NEEDS), || Arc::new(before.clone()));
            access.check(Operation::Alter, CLUSTER)?;
            delta.change_mirror(&mirror, change)?;
            audit::records(&client, API, (&before, delta.image()), delta.records());
            Ok(Reply::default())
        }
        (Some(Request::Update(update)), None) => {
            let new_id = || TopicId(env.random_id());
            let refused = delta.update_mirror(&mirror, update, env.wall_clock(), new_id)?;
            Ok(Reply { refused, ..Reply::default() })
        }
        _ => Err(ApiError::from(MALFORMED)),
    };
    Ok(services.quorum.propose(decision).await?.unwrap_or_else(failure))
}
