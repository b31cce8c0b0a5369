//! Client metrics (KIP-714). A client asks a broker which of its metrics the cluster's subscriptions
//! want, and then pushes them. The broker keeps each client's latest push for Prometheus to scrape.

pub(super) mod get_telemetry_subscriptions;
mod instances;
pub(super) mod push_telemetry;
mod selection;
#[cfg(test)]
mod tests;

pub(crate) use instances::{ClientInstances, Report};
