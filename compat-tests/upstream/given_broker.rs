//! Takes the place of the helper with which rust-rdkafka's tests would start Kafka in Docker.

use std::env;
use std::sync::Arc;

#[derive(Debug)]
pub struct KafkaContext {
    pub bootstrap_servers: String,
    pub version: String,
}

impl KafkaContext {
    pub async fn shared() -> anyhow::Result<Arc<Self>> {
        let (bootstrap_servers, version) = (env::var("BROKERS")?, env::var("KAFKA_VERSION")?);
        Ok(Arc::new(Self { bootstrap_servers, version }))
    }
}
