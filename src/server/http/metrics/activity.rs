//! The series of this broker's busiest clients.

use std::collections::BTreeMap;

use super::budget::{Detail, SeriesBudget};
use super::page::{Column, Labels, Page, gauge};
use crate::api::Clients;
use crate::cluster::metadata::Image;
use crate::protocol::activity::{Measure, Usage};

/// This many pairs of a client and a topic are shown for each measure.
const BUSIEST: usize = 25;

/// These are gauges, since a counter would restart whenever its client came back among the busiest.
const CLIENT: &[Column<Usage>] = &[
    (
        gauge(
            "klamm_client_produced_bytes_per_second",
            "What one of the busiest clients sends to a topic.",
        ),
        |it| Some(it.produced_bytes),
    ),
    (gauge("klamm_client_fetched_bytes_per_second", "What it fetches from the topic."), |it| {
        Some(it.fetched_bytes)
    }),
    (gauge("klamm_client_requests_per_second", "Its requests for the topic."), |it| {
        Some(it.requests)
    }),
    (gauge("klamm_client_errors_per_second", "Those of them that fail."), |it| Some(it.errors)),
    (
        gauge(
            "klamm_client_throttled_ratio",
            "The time for which quotas mute its connections, in each second.",
        ),
        |it| Some(it.throttled_ms / 1000.0),
    ),
];

pub(super) fn write(page: &mut Page, clients: &Clients, image: &Image, budget: &mut SeriesBudget) {
    let mut busiest = BTreeMap::new();
    for by in [Measure::Bytes, Measure::Requests, Measure::Errors, Measure::Throttled] {
        let rows = clients.busiest(image, None, by, BUSIEST).into_iter();
        busiest.extend(rows.map(|row| ((row.client, row.topic), row.usage)));
    }
    let shown = busiest.into_iter().filter(|_| budget.take(Detail::Client, CLIENT.len()));
    let rows = shown.map(|((client, topic), usage)| {
        let labels = Labels::of("user", &client.user).and("client_id", &client.client_id);
        (labels.and("host", &client.host).and("topic", &topic.unwrap_or_default()), usage)
    });
    page.table(CLIENT, &Vec::from_iter(rows));
}
