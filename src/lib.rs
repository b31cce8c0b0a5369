//! klamm, a broker that speaks the Kafka protocol. `docs/architecture.md` maps the code.

mod batch;
mod config;
mod controller;
mod coordinator;
mod env;
mod group;
mod log;
mod metadata;
mod metrics;
mod partition;
mod quorum;
mod store;
mod types;
mod wire;
