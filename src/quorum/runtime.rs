//! The runtime that openraft spawns its tasks on, and draws its timeouts from.

pub(super) type Runtime = openraft::impls::TokioRuntime;
