//! `PrivateApi::Bucket`: the calls of `klamm storage` about tiered storage. Kafka has no API for them.
//!
//! The status needs Describe on the cluster. The other calls need Alter, which already allows any
//! ACL: they cost requests to the store, or show and restore what another cluster has stored.

use anyhow::ensure;
use bytes::Bytes;
use kafka_protocol::ResponseError as Code;
use prost::Message;

use super::api_error::ApiError;
use super::errors::{HandlerError, KafkaError};
use super::{Peer, Services};
use crate::bucket::{Backups, status};
use crate::cluster::access::{Access, CLUSTER, Need, audit};
use crate::cluster::metadata::{Operation, ResourceType};
use crate::protocol::bucket::{Call, Reply, Request};

const API: &str = "Bucket";
const NEEDS: &[Need] =
    &[(Operation::Describe, ResourceType::Cluster), (Operation::Alter, ResourceType::Cluster)];
/// A call is decoded before its sender's rights are known, so it must be small.
const MAX_CALL_BYTES: usize = 4 << 10;

/// An error closes the connection.
pub(super) async fn handle(services: &Services, peer: &Peer, body: Bytes) -> anyhow::Result<Reply> {
    ensure!(body.len() <= MAX_CALL_BYTES, "the call is larger than 4 KiB");
    let request = Call::decode(body)?.request;
    Ok(answer(services, peer, request)
        .await
        .unwrap_or_else(|error| failure(error.code(), error.to_string())))
}

async fn answer(
    services: &Services,
    peer: &Peer,
    request: Option<Request>,
) -> Result<Reply, ApiError> {
    let image = services.partitions.view().image.clone();
    let access = Access::new(&peer.identity, (API, NEEDS), || image.clone());
    let request =
        request.ok_or(HandlerError(Code::InvalidRequest, "the call is not understood"))?;
    if let Request::Status(has_topics) = request {
        access.check(Operation::Describe, CLUSTER)?;
        let (broker, backups) = (services.config.node_id, services.backups.clone());
        let status =
            services.env.side_job(move || status(broker, backups.as_deref(), &image, has_topics));
        return Ok(Reply { status: Some(status.await), ..Reply::default() });
    }
    access.check(Operation::Alter, CLUSTER)?;
    let no_bucket = HandlerError(Code::InvalidConfig, "the broker has no remote.log.storage.url");
    let backups = services.backups.as_ref().ok_or(no_bucket)?;
    let outcome = run(backups, peer, request).await;
    Ok(outcome.unwrap_or_else(|error| failure(Code::InvalidRequest.code(), format!("{error:#}"))))
}

async fn run(backups: &Backups, peer: &Peer, request: Request) -> anyhow::Result<Reply> {
    let mut reply = Reply::default();
    match request {
        Request::Status(_) => {}
        Request::Upload(()) => backups.upload_now().await?,
        Request::Snapshot(only_if_none) => backups.snapshot_now(only_if_none).await?,
        Request::ListBackups(()) => reply.backups = backups.list().await?,
        Request::Restore(request) => {
            let what = request.topic.as_ref().map_or("all".to_owned(), |it| format!("topic {it}"));
            let restored = reply.restored.insert(backups.restore(request).await?);
            let change = format_args!("restore {what} from backup {}", restored.backup.name);
            audit::change(&peer.identity, API, change);
        }
    }
    Ok(reply)
}

fn failure(code: i16, error_message: String) -> Reply {
    Reply { error_code: code.into(), error_message, ..Reply::default() }
}
