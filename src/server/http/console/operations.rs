//! The calls by which an operator finds the cause of an incident and mends it, and manages access.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{json, to_vec};

use super::failure::Failure;
use crate::admin::{
    Acl, AclFilter, AclText, Admin, BrokerLiveness, Error, Grouping, Position, QuotaChanges,
    QuotaOwner, Topic,
};
use crate::config::Secret;
use crate::protocol::activity::Measure;
use crate::security::scram::Hash;

/// The default of `klamm user set`.
const SCRAM_ITERATIONS: u16 = 4096;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Operation {
    Clients {
        topic: Option<String>,
        by: Grouping,
        sort: Measure,
    },
    Connections {},
    Quotas {},
    ChangeQuota {
        entity: QuotaOwner,
        changes: QuotaChanges,
    },
    Transactions {},
    /// `age_ms` is the age that the user has seen. A younger transaction of that id is another one.
    AbortTransaction {
        id: String,
        age_ms: u64,
    },
    AbortHanging {
        topic: String,
        partition: i32,
        start_offset: i64,
    },
    Acls {},
    CreateAcl(AclText),
    DeleteAcl(AclText),
    Users {},
    SetPassword {
        user: String,
        password: String,
    },
    DeleteUser {
        user: String,
    },
    GroupsReading {
        topic: String,
    },
    AddPartitions {
        topic: String,
        partitions: i32,
    },
    PlanTruncate {
        topic: String,
        before: Position,
    },
    /// `offsets` has the first offset to keep in each partition.
    Truncate {
        topic: String,
        id: String,
        offsets: BTreeMap<i32, i64>,
    },
    DeleteTopic {
        topic: String,
        id: String,
    },
    DeleteGroup {
        id: String,
    },
    EvictMember {
        group: String,
        member: String,
    },
    Balance {},
    Drain {
        id: i32,
        draining: bool,
    },
    RemoveBroker {
        id: i32,
    },
    RemoveVoter {
        id: i32,
    },
}

impl Operation {
    pub(super) async fn run(self, admin: &Admin) -> Result<Vec<u8>, Failure> {
        Ok(match self {
            Self::Clients { topic, by, sort } => {
                to_vec(&admin.busiest_clients(topic, by, sort).await?)
            }
            Self::Connections {} => to_vec(&admin.connections().await?),
            Self::Quotas {} => to_vec(&admin.quotas().await?),
            Self::ChangeQuota { entity, changes } => {
                to_vec(&admin.change_quota(&entity, &changes).await?)
            }
            Self::Transactions {} => to_vec(&admin.open_transactions().await?),
            Self::AbortTransaction { id, age_ms } => {
                let open = admin.open_transactions().await?.coordinated;
                if !open.iter().any(|it| it.id.as_ref() == Some(&id) && it.age_ms >= age_ms) {
                    return Err(
                        Error::Invalid("that transaction has ended meanwhile".to_owned()).into()
                    );
                }
                to_vec(&admin.abort_transaction(&id).await?)
            }
            Self::AbortHanging { topic, partition, start_offset } => {
                let hanging = admin.hanging_transaction(&topic, partition, start_offset).await?;
                to_vec(&admin.abort_hanging(&hanging).await?)
            }
            Self::Acls {} => to_vec(&admin.acls(&AclFilter::default()).await?),
            Self::CreateAcl(acl) => to_vec(&admin.create_acls(&[Acl::from(acl)]).await?),
            Self::DeleteAcl(acl) => to_vec(&admin.delete_acls(&[Acl::from(acl)]).await?),
            Self::Users {} => to_vec(&admin.users().await?),
            Self::SetPassword { user, password } => {
                to_vec(&set_password(admin, &user, password).await?)
            }
            Self::DeleteUser { user } => to_vec(&delete_user(admin, &user).await?),
            Self::GroupsReading { topic } => to_vec(&admin.groups_reading(&[topic]).await?),
            Self::AddPartitions { topic, partitions } => {
                to_vec(&admin.grow_topic(&topic, partitions).await?)
            }
            Self::PlanTruncate { topic, before } => {
                let topic = admin.topic(&topic).await?;
                let cuts = admin
                    .locate(&topic, before)
                    .await?
                    .into_iter()
                    .filter(|(_, it)| it.offset > it.start);
                let cuts = cuts.map(|(index, it)| json!({ "partition": index, "start": it.start, "offset": it.offset }));
                to_vec(&json!({ "id": topic.id.to_string(), "cuts": Vec::from_iter(cuts) }))
            }
            Self::Truncate { topic, id, offsets } => {
                confirmed_topic(admin, &topic, &id).await?;
                for (index, offset) in offsets {
                    admin.delete_records(&topic, index, offset).await?;
                }
                to_vec(&())
            }
            Self::DeleteTopic { topic, id } => {
                to_vec(&admin.delete_topic(&confirmed_topic(admin, &topic, &id).await?).await?)
            }
            Self::DeleteGroup { id } => to_vec(&admin.delete_group(&id).await?),
            Self::EvictMember { group, member } => {
                to_vec(&admin.evict_member(&group, &member).await?)
            }
            Self::Balance {} => to_vec(&admin.balance().await?),
            Self::Drain { id, draining } => to_vec(&admin.set_draining(id, draining).await?),
            Self::RemoveBroker { id } => to_vec(&remove_broker(admin, id).await?),
            Self::RemoveVoter { id } => to_vec(&admin.remove_voter(id).await?),
        }?)
    }
}

/// A dialog may stay open while its topic is deleted, and another is created under that name.
async fn confirmed_topic(admin: &Admin, name: &str, id: &str) -> Result<Topic, Error> {
    let topic = admin.topic(name).await?;
    if topic.id.to_string() != id {
        return Err(Error::Invalid(format!("topic {name} has been created anew meanwhile")));
    }
    Ok(topic)
}

async fn set_password(admin: &Admin, user: &str, password: String) -> Result<(), Error> {
    if password.is_empty() {
        return Err(Error::Invalid("the password is empty".to_owned()));
    }
    let password = Secret::new(password);
    for hash in [Hash::Sha256, Hash::Sha512] {
        admin.set_password(user, hash, &password, SCRAM_ITERATIONS).await?;
    }
    Ok(())
}

async fn delete_user(admin: &Admin, name: &str) -> Result<(), Error> {
    let user = admin.users().await?.into_iter().find(|user| user.name == name);
    let user = user.ok_or_else(|| Error::NotFound(format!("user {name} does not exist")))?;
    for credential in user.credentials {
        admin.delete_password(name, credential.hash).await?;
    }
    Ok(())
}

async fn remove_broker(admin: &Admin, id: i32) -> Result<(), Error> {
    let balance = admin.balance().await?;
    let load = balance.load_of(id)?;
    if load.replicas > 0 || load.state == BrokerLiveness::Up {
        return Err(Error::Invalid(format!("drain broker {id} and stop it first")));
    }
    admin.remove_voter(id).await?;
    admin.unregister(id).await
}
