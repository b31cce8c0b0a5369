//! Changing settings at run time.

use std::collections::BTreeSet;

use super::partitions::Goal;
use super::{Draft, TopicError};
use crate::config::{Overrides, check_broker_overrides, check_overrides, edit_list};
use crate::metadata::Record;
use crate::types::BrokerId;

pub(crate) struct Edit {
    pub(crate) name: String,
    pub(crate) kind: EditKind,
    pub(crate) value: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EditKind {
    Set,
    Delete,
    /// These two add items to a list and take them out.
    Append,
    Subtract,
}

impl Draft {
    pub(crate) fn edit_topic(&mut self, name: &str, edits: Vec<Edit>) -> Result<(), TopicError> {
        let topic = self.image.topic(name).ok_or(TopicError::UnknownName)?.clone();
        let overrides =
            check_overrides(edited(&topic.overrides, edits)?).map_err(TopicError::Setting)?;
        if overrides != topic.overrides {
            self.push(Record::TopicSettings(topic.id, overrides));
            topic.partitions_by_id().for_each(|(id, _)| self.change_partition(id, Goal::Settle));
        }
        Ok(())
    }

    /// `None` stands for every broker.
    pub(crate) fn edit_broker(
        &mut self,
        owner: Option<BrokerId>,
        edits: Vec<Edit>,
    ) -> Result<(), TopicError> {
        let current = self.image.broker_settings.get(&owner).cloned().unwrap_or_default();
        let settings =
            check_broker_overrides(edited(&current, edits)?).map_err(TopicError::Setting)?;
        if settings == current {
            return Ok(());
        }
        if owner.is_some_and(|id| !self.image.brokers.contains_key(&id)) && current.is_empty() {
            return Err(TopicError::Request("No broker with this id is registered."));
        }
        self.push(Record::BrokerSettings(owner, settings));
        Ok(())
    }
}

fn edited(
    current: &Overrides,
    edits: Vec<Edit>,
) -> Result<Vec<(String, Option<String>)>, TopicError> {
    if BTreeSet::from_iter(edits.iter().map(|edit| &edit.name)).len() < edits.len() {
        return Err(TopicError::Request("The request names a setting more than once."));
    }
    let mut settings = current.clone();
    for Edit { name, kind, value } in edits {
        let old = settings.remove(&name);
        let new = match (kind, value) {
            (EditKind::Delete, _) => continue,
            (_, None) => return Err(TopicError::Request("A setting's value is null.")),
            (EditKind::Set, Some(value)) => value,
            (_, Some(items)) => edit_list(&name, old.as_deref(), &items, kind == EditKind::Append)
                .map_err(TopicError::Setting)?,
        };
        settings.insert(name, new);
    }
    Ok(settings.into_iter().map(|(name, value)| (name, Some(value))).collect())
}
