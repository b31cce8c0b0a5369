//! klamm, a broker that speaks the Kafka protocol. `docs/architecture.md` maps the code.

mod batch;
mod config;
mod controller;
mod env;
mod log;
mod metadata;
mod metrics;
mod quorum;
mod store;
mod types;
mod wire;
