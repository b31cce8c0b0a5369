//! Tells the operator about clients that send a version which Kafka 4.0 removed (KIP-896).
//!
//! Such a client sees only a closed connection, and most then reconnect for ever. So the broker's
//! log names the client and the setting that cures it, once a minute for each client id.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::RequestHeader;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Peer;
use super::request::ReplyTo;
use crate::protocol::wire;

const LOG_INTERVAL: Duration = Duration::from_secs(60);
/// Clients choose their own ids, so this also limits the lines in one interval.
const MAX_CLIENTS: usize = 100;
const MAX_ID_BYTES: usize = 200;

/// The cure for each library, by the start of its default client id.
const CURES: &[(&str, &str)] = &[
    ("sarama", "set Sarama's Config.Version to V2_1_0_0 or later"),
    ("kafka-python", "upgrade kafka-python, or set its api_version to (2, 1) or later"),
    ("rdkafka", "set librdkafka's api.version.request=true, and remove broker.version.fallback"),
];
const GENERAL_CURE: &str = "upgrade the client, or set the Kafka version that it assumes to 2.1 or \
    later: Config.Version in Sarama, api_version in kafka-python, api.version.request=true in \
    librdkafka";

/// Closes the connection of an outdated client. The log has been told already.
#[derive(Debug, thiserror::Error)]
#[error("the client is too old")]
pub(crate) struct Outdated;

/// When each client id was last logged.
#[derive(Default)]
pub(super) struct OutdatedClients(Mutex<BTreeMap<String, Instant>>);

impl OutdatedClients {
    /// Fails if the request in `frame` has a version that has been removed.
    pub(super) fn check(
        &self,
        peer: &Peer,
        reply_to: ReplyTo,
        frame: &Bytes,
    ) -> Result<(), Outdated> {
        let ReplyTo { api, version, .. } = reply_to;
        let oldest = api.valid_versions().min;
        if !(0..oldest).contains(&version) {
            return Ok(());
        }
        // All the removed versions have version 1 of the header.
        let header = wire::decode_message::<RequestHeader>(&mut frame.clone(), 1);
        let client_id = header.ok().and_then(|header| header.client_id).unwrap_or_default();
        let client_id = &client_id[..client_id.floor_char_boundary(MAX_ID_BYTES)];
        if self.is_due(client_id, Instant::now()) {
            // As a string field, the client's text is quoted and escaped.
            tracing::warn!(
                peer = %peer.remote,
                client_id,
                "closing connections of an outdated client: it sent version {version} of {api:?}, but \
                 the oldest is {oldest}, as in Kafka 4; {}",
                cure_for(client_id)
            );
        }
        Err(Outdated)
    }

    fn is_due(&self, client_id: &str, now: Instant) -> bool {
        let mut logged = self.0.lock();
        logged.retain(|_, &mut at| now - at < LOG_INTERVAL);
        let is_due = logged.len() < MAX_CLIENTS && !logged.contains_key(client_id);
        if is_due {
            logged.insert(client_id.to_owned(), now);
        }
        is_due
    }
}

fn cure_for(client_id: &str) -> &'static str {
    let known = CURES.iter().find(|(start, _)| client_id.starts_with(start));
    known.map_or(GENERAL_CURE, |(_, cure)| cure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_client_is_logged_once_in_an_interval_and_only_so_many_are() {
        let clients = OutdatedClients::default();
        let start = Instant::now();
        let count_due =
            |ids: usize, now| (0..ids).filter(|id| clients.is_due(&id.to_string(), now)).count();
        assert_eq!(count_due(3, start), 3);
        assert_eq!(count_due(3, start + LOG_INTERVAL / 2), 0);
        assert_eq!(count_due(10 * MAX_CLIENTS, start + LOG_INTERVAL), MAX_CLIENTS);
    }
}
