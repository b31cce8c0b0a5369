//! What makes nodes a cluster: the metadata, the controller that decides on it, the Raft quorum that
//! commits it, and each broker's side of that.
//!
//! A module uses only those above it in this table.
//!
//! | Module | Holds |
//! |---|---|
//! | `metadata` | The image of the cluster, and the records that change it |
//! | `client` | Connections to other nodes, with TLS and authentication |
//! | `access` | ACLs, quotas and the audit log |
//! | `controller` | The controller's decisions, as pure functions |
//! | `quorum` | Raft, and the active controller's timers and sessions |
//! | `controller_client` | A node's heartbeats and calls to the active controller |

pub(crate) mod access;
pub(crate) mod client;
pub(crate) mod controller;
pub(crate) mod controller_client;
pub(crate) mod metadata;
pub(crate) mod quorum;
