//! RemoveRaftVoter (KIP-853).

use kafka_protocol::messages::{RemoveRaftVoterRequest, RemoveRaftVoterResponse};

use super::add_raft_voter::check_cluster;
use crate::api::admin_context::{AdminContext, AdminError};
use crate::api::errors::{error_code, error_message};
use crate::base::types::BrokerId;
use crate::cluster::controller::TopicError;

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    request: RemoveRaftVoterRequest,
) -> RemoveRaftVoterResponse {
    let result = async {
        check_cluster(cx, &request.cluster_id)?;
        if request.voter_id < 0 || request.voter_directory_id.is_nil() {
            Err(TopicError::Request("A voter is named by its node id and its directory id."))?;
        }
        Ok::<_, AdminError>(
            cx.quorum()?
                .remove_voter(BrokerId(request.voter_id), request.voter_directory_id)
                .await?,
        )
    };
    let result = result.await;
    if result.is_ok() {
        cx.audit(format_args!("remove voter {}", request.voter_id));
    }
    RemoveRaftVoterResponse::default()
        .with_error_code(error_code(&result))
        .with_error_message(error_message(&result))
}
