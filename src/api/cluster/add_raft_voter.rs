//! AddRaftVoter (KIP-853). The controller asks the new voter who it is, so the request's directory
//! id is not used.
//!
//! With v1 a request may do without waiting for the commit (KIP-1186). Kafka's controllers need
//! that to add themselves, and klamm's do not, so the reply always waits.

use bytes::Bytes;
use kafka_protocol::messages::{AddRaftVoterRequest, AddRaftVoterResponse};
use kafka_protocol::protocol::StrBytes;

use crate::api::admin_context::{AdminContext, AdminError};
use crate::api::errors::{error_code, error_message};
use crate::api::reply::Encoded;
use crate::base::types::{Address, BrokerId};
use crate::cluster::controller::TopicError;
use crate::cluster::quorum::calls::Refusal;
use crate::protocol::wire;

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    request: AddRaftVoterRequest,
) -> AddRaftVoterResponse {
    let result = async {
        check_cluster(cx, &request.cluster_id)?;
        let own = cx.config.controller_listener.as_ref();
        let listener = request
            .listeners
            .iter()
            .find(|listener| own.is_some_and(|own| own.name.eq_ignore_ascii_case(&listener.name)));
        let has_ids = request.voter_id >= 0 && !request.voter_directory_id.is_nil();
        let listener = match listener {
            Some(listener) if has_ids => listener,
            _ => Err(TopicError::Request(
                "A voter needs an id, a directory id and the controllers' listener.",
            ))?,
        };
        let address = Address { host: listener.host.to_string(), port: listener.port };
        Ok::<_, AdminError>(cx.quorum()?.add_voter(BrokerId(request.voter_id), address).await?)
    };
    let result = result.await;
    if result.is_ok() {
        cx.audit(format_args!("add voter {}", request.voter_id));
    }
    AddRaftVoterResponse::default()
        .with_error_code(error_code(&result))
        .with_error_message(error_message(&result))
}

/// The same request in version 0, which a controller of an earlier release reads too. The replies
/// of both versions are alike.
pub(in crate::api) fn to_version_0(mut body: Bytes, version: i16) -> anyhow::Result<Bytes> {
    let request: AddRaftVoterRequest = wire::decode_message(&mut body, version)?;
    Ok(Encoded::new(&request.with_ack_when_committed(true), 0)?.0)
}

/// Fails if the request names a cluster id, and it is not ours.
pub(super) fn check_cluster(
    cx: &AdminContext<'_>,
    named: &Option<StrBytes>,
) -> Result<(), Refusal> {
    let ours = cx.image.cluster.map(|id| id.to_string());
    if named.is_none() || named.as_deref() == ours.as_deref() {
        Ok(())
    } else {
        Err(Refusal::Foreign)
    }
}
