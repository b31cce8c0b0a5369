//! Works out what the subscriptions ask of one client.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use crc_fast::{CrcAlgorithm, Digest};
use tokio_util::sync::CancellationToken;

use crate::api::peer::Software;
use crate::api::request::Request;
use crate::base::types::ClientInstanceId;
use crate::config::{ClientAttribute, Subscription};

/// How often a client asks again if no subscription wants its metrics sooner.
const DEFAULT_INTERVAL: Duration = Duration::from_mins(5);
const ALL_METRICS: &str = "*";

/// The sender of a request.
pub(super) struct Client<'a> {
    pub(super) instance_id: ClientInstanceId,
    pub(super) client_id: &'a str,
    pub(super) principal: &'a str,
    pub(super) software: Option<&'a Software>,
    pub(super) source: SocketAddr,
    /// Cancelled when its connection closes.
    pub(super) closed: &'a CancellationToken,
}

/// The union of the subscriptions that match a client.
pub(super) struct Selection<'a> {
    /// Changes whenever the other fields do. Every broker gives the same, so that a client can push
    /// to another than it asked.
    pub(super) subscription_id: i32,
    pub(super) metrics: BTreeSet<&'a str>,
    pub(super) interval: Duration,
}

impl<'a> Client<'a> {
    pub(super) fn of(cx: &'a Request<'_>, instance_id: ClientInstanceId) -> Self {
        Self {
            instance_id,
            client_id: &cx.client_id,
            principal: cx.peer.identity.principal.as_str(),
            software: cx.peer.software.get(),
            source: cx.peer.remote,
            closed: &cx.peer.closed,
        }
    }

    pub(super) fn select<'s>(&self, subscriptions: &'s [Subscription]) -> Selection<'s> {
        let mut metrics = BTreeSet::new();
        let mut interval = DEFAULT_INTERVAL;
        for subscription in subscriptions.iter().filter(|it| self.matches(it)) {
            metrics.extend(subscription.metrics.iter().map(String::as_str));
            interval = interval.min(subscription.interval);
        }
        if metrics.contains(ALL_METRICS) {
            metrics = BTreeSet::from([ALL_METRICS]);
        }
        let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
        digest.update(self.instance_id.0.as_bytes());
        digest.update(&interval.as_millis().to_be_bytes());
        for prefix in &metrics {
            digest.update(prefix.as_bytes());
            digest.update(b",");
        }
        Selection { subscription_id: digest.finalize() as i32, metrics, interval }
    }

    fn matches(&self, subscription: &Subscription) -> bool {
        subscription.patterns.iter().all(|(attribute, pattern)| {
            self.attribute(*attribute).is_some_and(|value| pattern.is_match(&value))
        })
    }

    fn attribute(&self, attribute: ClientAttribute) -> Option<String> {
        Some(match attribute {
            ClientAttribute::InstanceId => self.instance_id.to_string(),
            ClientAttribute::Id => self.client_id.to_owned(),
            ClientAttribute::SoftwareName => self.software?.name.clone(),
            ClientAttribute::SoftwareVersion => self.software?.version.clone(),
            ClientAttribute::SourceAddress => self.source.ip().to_canonical().to_string(),
            ClientAttribute::SourcePort => self.source.port().to_string(),
        })
    }
}
