//! Settings: one table defines them, and parsing, DescribeConfigs and the docs page all read it.
//!
//! Invariant: every value in [`Values`] has passed its row's check, so reading one cannot fail.

mod broker;
mod cluster;
mod describe;
mod foreign;
mod groups;
mod listeners;
mod setting;
mod sources;
mod table;
#[cfg(test)]
mod tests;
mod throttle;
mod topic;

pub(crate) use broker::Config;
pub(crate) use cluster::{ReplicaPolicy, Seed};
pub(crate) use describe::{Described, Source, manual};
pub(crate) use groups::*;
pub(crate) use listeners::ListenerConfig;
pub(crate) use setting::Kind;
pub(crate) use sources::Sources;
pub(crate) use throttle::{Side, ThrottledReplicas, check_broker_overrides};
pub(crate) use topic::{Overrides, TopicConfig, check_overrides, edit_list, inert_overrides};
