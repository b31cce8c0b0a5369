//! Runs a whole cluster of real nodes in one thread from one seed, and judges what its clients saw.
//!
//! A script drives a [`cluster::Cluster`] and some clients, which write a [`history::History`].
//! [`check`] then names the anomalies in it. The script is either drawn from the seed ([`random`])
//! or written out to show that one safety rule matters ([`rules`]). [`groups`] has a script and
//! checks of its own, for the consumer protocol, and so have [`registry`], for the schema
//! registry, and [`mirror`], which runs two clusters.
//!
//! Invariant: the same seed and script give the same history.

mod balancing;
mod check;
mod client;
mod cluster;
mod drill;
mod ending;
mod failover;
mod faults;
mod groups;
mod history;
mod layout;
mod mirror;
mod random;
mod registry;
mod rules;
mod seeds;
mod tiers;
mod trace;
mod workload;
mod world;
