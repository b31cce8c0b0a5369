//! Client quotas.

use std::collections::BTreeMap;

use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};
use serde::{Deserialize, Serialize};

use super::{Admin, Result, check_code, only_result, wire};

/// Whom a quota applies to: a name for each of `user`, `client-id` and `ip` that it has. `None` stands
/// for the default, which gives each name that has none a quota of its own.
pub(crate) type QuotaOwner = BTreeMap<String, Option<String>>;
/// New limits by their names, such as `producer_byte_rate`. `None` removes one.
pub(crate) type QuotaChanges = BTreeMap<String, Option<f64>>;

#[derive(Deserialize, Serialize)]
pub(crate) struct Quota {
    pub(crate) entity: QuotaOwner,
    pub(crate) limits: BTreeMap<String, f64>,
}

impl Admin {
    pub(crate) async fn quotas(&self) -> Result<Vec<Quota>> {
        let entries = self
            .retry_any(&DescribeClientQuotasRequest::default(), |reply| {
                check_code(reply.error_code, reply.error_message.as_ref()).map(|()| reply.entries)
            })
            .await?;
        let mut quotas = Vec::from_iter(entries.into_iter().flatten().map(|entry| {
            Quota {
                entity: entry
                    .entity
                    .iter()
                    .map(|it| {
                        (
                            it.entity_type.to_string(),
                            it.entity_name.as_ref().map(ToString::to_string),
                        )
                    })
                    .collect(),
                limits: entry.values.iter().map(|it| (it.key.to_string(), it.value)).collect(),
            }
        }));
        quotas.sort_by(|one, other| one.entity.cmp(&other.entity));
        Ok(quotas)
    }

    pub(crate) async fn change_quota(
        &self,
        owner: &QuotaOwner,
        changes: &QuotaChanges,
    ) -> Result<()> {
        let entity = owner.iter().map(|(kind, name)| {
            EntityData::default()
                .with_entity_type(wire(kind))
                .with_entity_name(name.as_deref().map(wire))
        });
        let operations = changes.iter().map(|(name, limit)| {
            OpData::default()
                .with_key(wire(name))
                .with_value(limit.unwrap_or_default())
                .with_remove(limit.is_none())
        });
        let entry =
            EntryData::default().with_entity(entity.collect()).with_ops(operations.collect());
        self.retry_any(&AlterClientQuotasRequest::default().with_entries(vec![entry]), |reply| {
            let result = only_result(reply.entries)?;
            check_code(result.error_code, result.error_message.as_ref())
        })
        .await
    }
}
