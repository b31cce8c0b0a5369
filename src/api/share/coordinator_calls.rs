//! The steps that take both the group coordinator and the share coordinator.
//! `coordinator/group/share/state_topics.rs` says why a failure between two of them is safe.

use std::sync::Arc;

use crate::api::Services;
use crate::api::api_error::ApiError;
use crate::base::internal_topics::SHARE_STATE_TOPIC;
use crate::coordinator::group::{Initialization, StateDeletion};
use crate::coordinator::runtime::CoordinatorError;
use crate::coordinator::share::{Delete, Initialize, StateError};

impl Services {
    /// Has the share coordinator create or replace state, and tells the group once all is done.
    pub(super) async fn initialize_share_state(
        &self,
        group: &Arc<str>,
        initialization: Initialization,
    ) -> Result<(), ApiError> {
        let Initialization { state_epoch, ref start_offsets } = initialization;
        if !start_offsets.is_empty() {
            self.create_if_missing(SHARE_STATE_TOPIC).await;
        }
        let calls = start_offsets.iter();
        let calls =
            calls.map(|(&id, &start_offset)| (id, Initialize { state_epoch, start_offset }));
        let calls = calls.collect();
        for result in self.shares.states.call_all(group, calls).await.into_values() {
            result.map_err(unavailable_if_uninitialized)?;
        }
        let id = group.clone();
        let finish = self.groups.ask(self.groups.partition_of(group), move |groups, step| {
            groups.finish_initialization(step, &id, &initialization)
        });
        Ok(finish.await.result().await?)
    }

    /// Has the share coordinator delete state, and tells the group once all is done.
    pub(in crate::api) async fn delete_share_state(
        &self,
        group: &Arc<str>,
        deletion: StateDeletion,
    ) -> Result<(), ApiError> {
        let StateDeletion { state_epoch, ref topics } = deletion;
        let image = self.partitions.view().image.clone();
        let mut calls = Vec::new();
        for topic in topics.iter().filter_map(|id| image.topics.get(id)) {
            calls.extend(topic.partitions_by_id().map(|(id, _)| (id, Delete { state_epoch })));
        }
        for result in self.shares.states.call_all(group, calls).await.into_values() {
            match result {
                // There is no state at all, or none in a topic that has just been deleted.
                Ok(()) | Err(StateError::Uninitialized | StateError::UnknownPartition) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let id = group.clone();
        let finish = self.groups.ask(self.groups.partition_of(group), move |groups, step| {
            groups.finish_state_deletion(step, &id, &deletion)
        });
        Ok(finish.await.result().await?)
    }
}

/// For an initialization, that error means that `__share_group_state` could not be created.
fn unavailable_if_uninitialized(error: StateError) -> StateError {
    match error {
        StateError::Uninitialized => CoordinatorError::Unavailable.into(),
        other => other,
    }
}
