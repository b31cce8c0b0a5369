//! Settings: one table defines them, and parsing, DescribeConfigs and the manual page all read it.
//!
//! ```text
//! file, variables, flags ─► Sources ─► Values ─► Config, ClusterConfig, SecurityConfig, ...
//!                          (as typed) (checked)  (typed fields, checked against each other)
//! ```
//!
//! Dynamic settings, which AlterConfigs changes at run time, are checked in `changes` and stored in
//! the metadata as [`Overrides`]. `layers` gives the order of precedence.
//!
//! Invariant: every value in `Values` or `Overrides` has passed the check of its row in the table,
//! so reading it through its typed key cannot fail.

mod balancer;
mod broker;
mod changes;
mod cluster;
mod console;
mod describe;
mod error;
mod foreign;
mod groups;
mod http;
mod key;
mod layers;
mod limits;
mod listeners;
mod loggers;
mod mirrored;
mod registry;
mod security;
mod setting;
mod share;
mod sources;
mod streams;
mod subscriptions;
mod table;
#[cfg(test)]
mod tests;
mod throttle;
mod tiering;
mod topic;
mod transactions;
mod values;

pub(crate) use balancer::{BalancerConfig, DRAIN, MOVE_RATE};
pub(crate) use broker::{CORDONED, Config, check_cordoned, is_listed_as_cordoned};
pub(crate) use changes::{
    RequestedOverrides, check_broker_overrides, check_overrides, check_subscription, edit_list,
};
pub(crate) use cluster::{
    AUTOMATIC_REPLICATION_FACTOR, BootstrapController, NEARLY_FULL_FACTOR, ReplicaPolicy,
    default_min_isr,
};
pub(crate) use describe::{
    Described, describe_subscription, fill_in_cluster_defaults, fill_in_min_isr, manual,
};
pub(crate) use groups::*;
pub(crate) use layers::{DynamicConfig, Layer, Overrides, Source};
pub(crate) use limits::{DynamicLimits, listener_of};
pub(crate) use listeners::ListenerConfig;
pub(crate) use loggers::{Logger, LoggerLevels, is_logger_entry};
pub(crate) use mirrored::{MirroredSettings, SourceSetting, stays_local};
pub(crate) use registry::{RegistryLimits, SchemaRules, SubjectStrategy};
pub(crate) use security::*;
pub(crate) use setting::Kind;
pub(crate) use share::{DeliverySettings, OffsetReset, needs_all_group_kinds, takes_dead_letters};
pub(crate) use sources::{Sources, system_property};
pub(crate) use streams::AssignmentSettings;
pub(crate) use subscriptions::{ClientAttribute, Subscription, SubscriptionError};
pub(crate) use throttle::{ThrottleSide, ThrottledReplicas};
pub(crate) use tiering::{RemoteStorageConfig, Tiering, check_tiering, is_tiered};
pub(crate) use topic::{Compaction, Retention, TopicConfig};
pub(crate) use transactions::TransactionConfig;
