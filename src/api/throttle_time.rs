//! Finds `throttle_time_ms` in an encoded reply.
//!
//! The throttle time of a Fetch depends on the size of its reply, and a reply from the controller
//! arrives encoded. kafka-protocol also has no setter that all replies share. So `throttle` writes
//! the field into the finished frame, which works because nearly every reply begins with it.

use kafka_protocol::messages::ApiKey;

use super::request::ReplyTo;

/// The frame's size and the correlation id.
const FIXED_HEADER_BYTES: usize = 8;

/// The field's position in the frame. `None` if the reply has no such field, or has it last, as
/// Produce, ApiVersions and the APIs of delegation tokens do.
pub(super) fn position(ReplyTo { api, version, .. }: ReplyTo) -> Option<usize> {
    use ApiKey::*;
    let first_version = match api {
        Produce
        | ApiVersions
        | SaslHandshake
        | SaslAuthenticate
        | WriteTxnMarkers
        | DescribeQuorum
        | InitializeShareGroupState
        | ReadShareGroupState
        | WriteShareGroupState
        | DeleteShareGroupState
        | ReadShareGroupStateSummary
        | CreateDelegationToken
        | RenewDelegationToken
        | ExpireDelegationToken
        | DescribeDelegationToken => return None,
        FindCoordinator | Heartbeat | LeaveGroup | SyncGroup | DescribeGroups | ListGroups => 1,
        ListOffsets | JoinGroup => 2,
        Metadata | OffsetCommit | OffsetFetch => 3,
        _ => 0,
    };
    if version < first_version {
        return None;
    }
    // Version 1 of the header ends in one byte, the count of its tagged fields.
    let header_bytes = FIXED_HEADER_BYTES + api.response_header_version(version) as usize;
    let error_code_bytes = if api == OffsetDelete { 2 } else { 0 };
    Some(header_bytes + error_code_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::reply::{debug_decoded, encoded_default};
    use crate::api::table::APIS;

    const THROTTLE_MS: i32 = 0x0102_0304;

    /// Tries each position of an empty reply, and asks the crate which one it reads the field from.
    fn position_by_trial(api: ApiKey, version: i16) -> Option<usize> {
        let body = encoded_default(api, version);
        let in_body = (0..body.len().saturating_sub(3)).find(|&at| {
            let mut patched = body.to_vec();
            patched[at..at + 4].copy_from_slice(&THROTTLE_MS.to_be_bytes());
            let field = format!("throttle_time_ms: {THROTTLE_MS}");
            debug_decoded(api, version, patched.into()).contains(&field)
        })?;
        Some(FIXED_HEADER_BYTES + api.response_header_version(version) as usize + in_body)
    }

    #[test]
    fn the_position_agrees_with_the_schema_in_every_version() {
        let has_it_last = |name: &str| {
            matches!(name, "Produce" | "ApiVersions") || name.ends_with("DelegationToken")
        };
        for api in APIS.iter().filter(|api| !has_it_last(api.name)) {
            for version in api.versions.clone() {
                let reply_to = ReplyTo { api: api.key, version, correlation_id: 0 };
                let expected = position_by_trial(api.key, version);
                assert_eq!(position(reply_to), expected, "{} {version}", api.name);
            }
        }
    }
}
