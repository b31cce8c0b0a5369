//! What makes nodes a cluster: the metadata, the controller that decides on it, the Raft quorum that
//! commits it, and each broker's side of that.

pub(crate) mod access;
pub(crate) mod client;
pub(crate) mod controller;
pub(crate) mod controller_client;
pub(crate) mod metadata;
pub(crate) mod quorum;
