//! Puts the controller's records into words for the audit log.

use std::collections::BTreeSet;

use crate::cluster::metadata::{Image, Record, SecurityRecord};
use crate::config::{Overrides, is_secret};

pub(super) fn describe(before: &Image, after: &Image, records: &[Record]) -> Vec<String> {
    let name = |id| after.topics.get(id).or(before.topics.get(id)).map_or("", |topic| &topic.name);
    // A topic gets one line, however many of its partitions change.
    let mut named = BTreeSet::new();
    let describe = |record| {
        Some(match record {
            &Record::Topic { id, ref name, .. } => {
                named.insert(id);
                format!("create topic {name}")
            }
            Record::RemoveTopic(id) => format!("delete topic {}", name(id)),
            Record::Partition(id, _) if named.insert(id.topic) => {
                format!("change partitions of topic {}", name(&id.topic))
            }
            Record::TopicSettings(id, all) => {
                format!("set topic {} to {}", name(id), settings(all))
            }
            Record::GroupSettings(id, all) => format!("set group {id} to {}", settings(all)),
            Record::Subscription(name, all) => {
                format!("set client metrics subscription {name} to {}", settings(all))
            }
            Record::BrokerSettings(Some(id), all) => {
                format!("set broker {id} to {}", settings(all))
            }
            Record::BrokerSettings(None, all) => format!("set all brokers to {}", settings(all)),
            Record::Mirror(mirror) => format!(
                "set mirror {} of {} to {:?}{}",
                mirror.name,
                mirror.settings.source.bootstrap,
                mirror.stage(),
                if mirror.is_paused { ", paused" } else { "" }
            ),
            Record::RemoveMirror(name) => format!("delete mirror {name}"),
            Record::TopicOrigin(id, origin) => {
                named.insert(*id);
                format!("set mirrored topic {} to {:?}", name(id), origin.stage())
            }
            Record::RemoveBroker(id) => format!("unregister broker {id}"),
            Record::Security(record) => security(record),
            Record::Partition(..)
            | Record::Cluster(_)
            | Record::Level(_)
            | Record::Broker(_)
            | Record::Decommissioned(..)
            | Record::FormerVoter(_)
            | Record::RemoveFormerVoter(_)
            | Record::RemoteLog(_)
            | Record::RemoveRemoteLogs(_)
            | Record::RestoredFrom(..)
            | Record::Folder(_)
            | Record::NextProducerId(_) => {
                return None;
            }
        })
    };
    records.iter().filter_map(describe).collect()
}

fn settings(all: &Overrides) -> String {
    let show = |(name, value): (&String, &String)| {
        format!("{name}={}", if is_secret(name) { "[hidden]" } else { value })
    };
    list(all.iter().map(show))
}

fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

fn security(record: &SecurityRecord) -> String {
    match record {
        SecurityRecord::Credential(user, hash, credential) => {
            let verb = if credential.is_some() { "set" } else { "delete" };
            format!("{verb} {} credential of user {user}", hash.mechanism().name())
        }
        SecurityRecord::Acl(acl) => format!("create ACL {acl}"),
        SecurityRecord::RemoveAcl(acl) => format!("delete ACL {acl}"),
        SecurityRecord::Quotas(entity, rates) => {
            let rates = rates.iter().map(|(rate, value)| format!("{}={value}", rate.name()));
            format!("set quotas of {entity} to {}", list(rates))
        }
        SecurityRecord::DecoyKey(_) => "set the key for the salts of unknown users".to_owned(),
        SecurityRecord::Token(token) => format!(
            "set delegation token {} of user {} to expire at {}",
            token.id, token.owner, token.expiry_time_ms
        ),
        SecurityRecord::RemoveToken(id) => format!("delete delegation token {id}"),
    }
}
