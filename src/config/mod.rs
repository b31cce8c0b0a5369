//! Settings: one table defines them, and parsing, DescribeConfigs and the docs page all read it.
//!
//! Invariant: every value in [`Values`] has passed its row's check, so reading one cannot fail.

mod balancer;
mod broker;
mod changes;
mod cluster;
mod console;
mod describe;
mod foreign;
mod groups;
mod layers;
mod listeners;
mod security;
mod setting;
mod sources;
mod table;
#[cfg(test)]
mod tests;
mod throttle;
mod topic;
mod transactions;

pub(crate) use balancer::{BalancerConfig, DRAIN, MOVE_RATE};
pub(crate) use broker::Config;
pub(crate) use changes::{RequestedOverrides, check_broker_overrides, check_overrides, edit_list};
pub(crate) use cluster::{
    BootstrapController, NEARLY_FULL_FACTOR, ReplicaPolicy, USUAL_REPLICAS, default_min_isr,
};
pub(crate) use describe::{Described, fill_in_min_isr, manual};
pub(crate) use groups::*;
pub(crate) use layers::{DynamicConfig, Layer, Overrides, Source};
pub(crate) use listeners::ListenerConfig;
pub(crate) use security::*;
pub(crate) use setting::Kind;
pub(crate) use sources::Sources;
pub(crate) use throttle::{ThrottleSide, ThrottledReplicas};
pub(crate) use topic::{Compaction, Retention, TopicConfig};
pub(crate) use transactions::TransactionConfig;
