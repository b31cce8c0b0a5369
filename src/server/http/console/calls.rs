//! The console's API: the calls that its page can make. A request is `{"NAME": ARGUMENTS}`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json, to_vec};

use super::Console;
use super::browse::Query;
use super::failure::Failure;
use super::operations::Operation;
use crate::admin::{Admin, Encoder, NewRecord, NewTopic, OffsetReset, Position, Topic, Writer};
use crate::config::{Login, Mechanism, Secret};
use crate::protocol::mirror::ChangeKind;
use crate::schema::Part;

const LARGEST_TOPICS: usize = 5;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Call {
    Session {},
    LogIn {
        mechanism: String,
        user: String,
        password: String,
    },
    LogOut {},
    HasController {},
    Status {},
    Topics {
        #[serde(default)]
        internal: bool,
    },
    /// The overview's share of `Topics`, which is much smaller.
    Traffic {},
    Topic {
        name: String,
    },
    CreateTopic(NewTopic),
    Settings {
        topic: String,
    },
    ChangeSettings {
        topic: String,
        changes: BTreeMap<String, Option<String>>,
    },
    Records(Query),
    Produce {
        topic: String,
        partition: Option<i32>,
        record: NewRecord,
        /// With these, the key and the value are JSON for the subject's latest schema.
        key_subject: Option<String>,
        value_subject: Option<String>,
    },
    Groups {},
    Group {
        id: String,
    },
    PlanReset {
        group: String,
        topic: Option<String>,
        to: Position,
    },
    Reset {
        group: String,
        moves: Vec<OffsetReset>,
    },
    Bucket {},
    Mirrors {},
    PauseMirror {
        name: String,
        paused: bool,
    },
    /// A request of the schema registry's REST API.
    Registry {
        method: String,
        target: String,
        body: Option<String>,
    },
    CompareSchemas {
        subject: String,
        old: String,
        new: String,
    },
    Record {
        topic: String,
        partition: i32,
        offset: i64,
    },
    Operation(Operation),
}

impl Console {
    pub(super) async fn answer_unauthenticated(&self, call: Call) -> Result<Vec<u8>, Failure> {
        let sasl = self.credentials.sasl();
        let offered = sasl.iter().flat_map(|sasl| &sasl.config.mechanisms);
        let mut offered: Vec<_> = offered.map(|(mechanism, _)| mechanism.name()).collect();
        // GSSAPI takes no password. If nothing else is offered, a login with it says so.
        if offered.len() > 1 {
            offered.retain(|&name| name != Mechanism::Gssapi.name());
        }
        let answer = match call {
            Call::Session {} => json!({ "admitted": false, "mechanisms": offered }),
            Call::LogIn { mechanism, user, password } => {
                let mechanism = Mechanism::named(&mechanism)
                    .ok_or(Failure::new(StatusCode::BAD_REQUEST, "there is no such mechanism"))?;
                self.log_in(mechanism, user, Secret::new(password)).await?
            }
            _ => return Err(Failure::new(StatusCode::UNAUTHORIZED, "log in first")),
        };
        Ok(to_vec(&answer)?)
    }

    /// With OAUTHBEARER, `password` is the token.
    async fn log_in(
        &self,
        mechanism: Mechanism,
        user: String,
        password: Secret,
    ) -> Result<Value, Failure> {
        // A user name that is sent with a token is not verified, so take the name from the token.
        let has_token = mechanism == Mechanism::OauthBearer;
        let mut user = if has_token { String::new() } else { user };
        let login = Login { mechanism, user: user.clone(), password: password.clone() };
        let admin = self.admin(Some(login));
        admin.check_login().await?;
        if has_token && let Some(sasl) = self.credentials.sasl() {
            let expired = Failure::new(StatusCode::UNAUTHORIZED, "the token is no longer valid");
            user = sasl.user_of_token(password.reveal()).await.ok_or(expired)?;
        }
        Ok(json!({ "token": self.sessions.begin(&user, admin), "user": user }))
    }

    pub(super) async fn answer_user(
        &self,
        admin: &Admin,
        token: &str,
        call: Call,
    ) -> Result<Vec<u8>, Failure> {
        Ok(match call {
            Call::Session {} => to_vec(&json!({ "admitted": true })),
            Call::LogIn { .. } => {
                return Err(Failure::new(StatusCode::BAD_REQUEST, "no login is needed"));
            }
            Call::LogOut {} => {
                self.sessions.end(token);
                to_vec(&())
            }
            Call::HasController {} => to_vec(&admin.has_controller().await?),
            Call::Status {} => to_vec(&admin.status(false).await?),
            Call::Topics { internal } => to_vec(&Vec::from_iter(
                admin.list_topics(internal).await?.iter().map(Topic::summary),
            )),
            Call::Traffic {} => {
                let mut topics =
                    Vec::from_iter(admin.list_topics(false).await?.iter().map(Topic::summary));
                let written: Option<i64> = topics.iter().map(|topic| topic.written).sum();
                // A size that is unknown may be the greatest.
                topics.sort_by_key(|topic| Reverse(topic.size_bytes.unwrap_or(u64::MAX)));
                topics.truncate(LARGEST_TOPICS);
                to_vec(&json!({ "written": written, "largest": topics }))
            }
            Call::Topic { name } => to_vec(&admin.describe_topic(&name).await?),
            Call::CreateTopic(new) => to_vec(&admin.create_topic(&new).await?),
            Call::Settings { topic } => to_vec(&admin.topic_settings(&topic).await?),
            Call::ChangeSettings { topic, changes } => {
                to_vec(&admin.change_topic_settings(&topic, &changes).await?)
            }
            Call::Records(query) => to_vec(&self.browse(admin, query).await?),
            Call::Produce { topic, partition, mut record, key_subject, value_subject } => {
                for (part, subject) in [(Part::Key, key_subject), (Part::Value, value_subject)] {
                    let Some(subject) = subject else { continue };
                    Encoder::new(admin, part, (&subject, "latest"), None)
                        .await?
                        .encode(&mut record)?;
                }
                let mut writer = Writer::open(admin, &topic).await?;
                to_vec(&writer.write(vec![NewRecord { partition, ..record }]).await?.first())
            }
            Call::Groups {} => to_vec(&admin.list_groups().await?),
            Call::Group { id } => to_vec(&admin.describe_group(&id).await?),
            Call::PlanReset { group, topic, to } => {
                to_vec(&admin.plan_reset(&group, topic.as_deref(), &[], to).await?)
            }
            Call::Reset { group, moves } => to_vec(&admin.reset(&group, &moves).await?),
            Call::Registry { method, target, body } => to_vec(
                &admin.registry::<Box<RawValue>>(&method, target, body.unwrap_or_default()).await?,
            ),
            Call::CompareSchemas { subject, old, new } => {
                to_vec(&admin.compare_versions(&subject, &old, &new).await?)
            }
            Call::Record { topic, partition, offset } => {
                to_vec(&self.whole_record(admin, &topic, partition, offset).await?)
            }
            Call::Operation(operation) => return operation.run(admin).await,
            Call::Bucket {} => to_vec(&admin.bucket_status(true).await?),
            Call::Mirrors {} => to_vec(&admin.mirrors(None).await?),
            Call::PauseMirror { name, paused } => {
                let change = if paused { ChangeKind::Pause(()) } else { ChangeKind::Resume(()) };
                to_vec(&admin.change_mirror(&name, change).await?)
            }
        }?)
    }
}
