//! klamm, a broker that speaks the Kafka protocol. `docs/architecture.md` maps the code.

mod batch;
mod config;
mod env;
mod log;
mod metrics;
mod store;
mod types;
mod wire;
