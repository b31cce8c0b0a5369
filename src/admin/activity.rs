//! Who uses the cluster: the busiest clients, and the open connections.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::{Admin, Error, Result, check_code, wire};
use crate::protocol::activity::{
    Call, ClientQuery, ClientUsage, Connections, Measure, Reply, Request, Usage,
};
use crate::protocol::extensions::PrivateApi;

/// A live view must not wait long for a broker that hangs. This is still more than a broker takes to
/// give up on its own coordinators and on other leaders.
const BROKER_TIMEOUT: Duration = Duration::from_secs(6);

/// What one row of [`Top`] adds up.
#[derive(Clone, Copy, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Grouping {
    /// Each user, client id and host, in each topic
    All,
    /// Each user, client id and host
    Client,
    User,
    ClientId,
    Host,
    Topic,
}

/// Rows that the brokers have sent.
#[derive(Serialize)]
pub(crate) struct Top<T> {
    pub(crate) rows: Vec<T>,
    /// The brokers that have not answered, and whose clients are missing.
    pub(crate) silent_brokers: Vec<i32>,
}

/// A field that the [`Grouping`] does not tell apart is `None`. So is the topic of requests that
/// carry no records.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Who {
    pub(crate) user: Option<String>,
    pub(crate) client_id: Option<String>,
    pub(crate) host: Option<String>,
    pub(crate) topic: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Busy {
    #[serde(flatten)]
    pub(crate) who: Who,
    pub(crate) per_second: Usage,
}

impl Admin {
    /// The busiest come first.
    pub(crate) async fn busiest_clients(
        &self,
        topic: Option<String>,
        grouping: Grouping,
        by: Measure,
    ) -> Result<Top<Busy>> {
        use Grouping::{All, Client, ClientId, Host, Topic, User};
        if let Some(topic) = &topic {
            self.topic(topic).await?;
        }
        let query = ClientQuery { topic, busiest_by: by.into() };
        let Top { rows: replies, silent_brokers } =
            self.ask_each_broker(Request::Clients(query)).await?;
        let mut sums: BTreeMap<Who, Usage> = BTreeMap::new();
        for ClientUsage { client, topic, usage } in
            replies.into_iter().flat_map(|(_, it)| it.clients)
        {
            let who = Who {
                user: matches!(grouping, All | Client | User).then_some(client.user),
                client_id: matches!(grouping, All | Client | ClientId).then_some(client.client_id),
                host: matches!(grouping, All | Client | Host).then_some(client.host),
                topic: topic.filter(|_| matches!(grouping, All | Topic)),
            };
            sums.entry(who).or_default().add(&usage);
        }
        let mut rows =
            Vec::from_iter(sums.into_iter().map(|(who, per_second)| Busy { who, per_second }));
        rows.sort_by(|one, other| one.per_second.rank(&other.per_second, by));
        Ok(Top { rows, silent_brokers })
    }

    /// The clients with the most connections come first.
    pub(crate) async fn connections(&self) -> Result<Top<Connections>> {
        let Top { rows: replies, silent_brokers } =
            self.ask_each_broker(Request::Connections(())).await?;
        let mut rows = Vec::from_iter(replies.into_iter().flat_map(|(_, it)| it.connections));
        rows.sort_by(|one, other| other.count.cmp(&one.count).then(one.client.cmp(&other.client)));
        Ok(Top { rows, silent_brokers })
    }

    /// The replies, each with its broker's id. This fails only if no broker answers.
    pub(super) async fn ask_each_broker(&self, request: Request) -> Result<Top<(i32, Reply)>> {
        let call = &Call { request: Some(request) };
        let limit = self.stall_timeout().min(BROKER_TIMEOUT);
        let brokers = self.klamm_brokers("the activity of clients").await?;
        let calls = brokers.into_iter().map(|(id, address)| async move {
            let reply = self
                .pool
                .call_private::<Reply>(&address, (PrivateApi::Activity, call), limit)
                .await;
            (
                id,
                reply.and_then(|it| {
                    check_code(it.error_code as i16, Some(&wire(&it.error_message))).map(|()| it)
                }),
            )
        });
        let mut top = Top { rows: Vec::new(), silent_brokers: Vec::new() };
        let mut failure: Option<Error> = None;
        for (id, outcome) in join_all(calls).await {
            match outcome {
                Ok(reply) => top.rows.push((id, reply)),
                Err(error) => {
                    top.silent_brokers.push(id);
                    failure.get_or_insert(error);
                }
            }
        }
        failure.filter(|_| top.rows.is_empty()).map_or(Ok(top), Err)
    }
}
