//! StreamsGroupTopologyDescriptionUpdate (KIP-1331): a member sends the nodes of its topology, for
//! StreamsGroupDescribe to show. Kafka needs a plug-in to keep them.

use bytes::BytesMut;
use kafka_protocol::messages::{
    StreamsGroupTopologyDescriptionUpdateRequest, StreamsGroupTopologyDescriptionUpdateResponse,
};
use kafka_protocol::protocol::Encodable;

use crate::api::convert::name;
use crate::api::errors::{error_code, error_message};
use crate::api::request::{HandlerResult, Request};

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    request: StreamsGroupTopologyDescriptionUpdateRequest,
) -> HandlerResult {
    let (id, member_id, epoch) =
        (name(&request.group_id)?, name(&request.member_id)?, request.topology_epoch);
    let mut encoded = BytesMut::new();
    request.topology_description.encode(&mut encoded, cx.version())?;
    let groups = &cx.services.groups;
    let answer = groups.ask(groups.partition_of(&id), move |groups, _| {
        groups.keep_topology_description(&id, (&member_id, epoch), encoded.freeze())
    });
    let answer = answer.await;
    cx.reply_later(async move {
        let result = answer.result().await;
        StreamsGroupTopologyDescriptionUpdateResponse::default()
            .with_error_code(error_code(&result))
            .with_error_message(error_message(&result))
    })
}
