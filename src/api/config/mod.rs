//! The settings of topics, groups, brokers and client metrics subscriptions.

pub(super) mod alter_configs;
pub(super) mod describe_configs;
pub(super) mod incremental_alter_configs;
pub(super) mod list_config_resources;
pub(super) mod listener_security;
