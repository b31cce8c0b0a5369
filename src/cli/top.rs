//! `klamm top`: shows the busiest clients or the open connections, live on a terminal.

use std::io::{self, IsTerminal};
use std::time::Duration;

use tokio::time::sleep;

use super::connect::Options;
use super::output::{Output, age, list, note, optional, print, size};
use crate::admin::{Admin, Grouping, Top};
use crate::protocol::activity::Measure;

const REFRESH_INTERVAL: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &[u8] = b"\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Only what clients do in this topic
    #[arg(long)]
    topic: Option<String>,
    /// What one row adds up
    #[arg(long, value_enum, default_value = "all")]
    by: Grouping,
    /// What makes a client busy
    #[arg(long, value_enum, default_value = "bytes")]
    sort: Measure,
    /// Show the open connections, with their software and version
    #[arg(long, conflicts_with_all = ["topic", "by", "sort"])]
    connections: bool,
    /// The most rows to show
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 20)]
    limit: usize,
    /// Print once, even on a terminal
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    options: Options,
}

pub(super) fn run(arguments: Arguments) -> anyhow::Result<()> {
    arguments.options.run(async |admin, output| {
        let is_live = !arguments.once && !output.is_json && io::stdout().is_terminal();
        let view = View { output, limit: arguments.limit, is_live };
        loop {
            if arguments.connections {
                show_connections(admin, &view).await?;
            } else {
                show_clients(admin, &view, &arguments).await?;
            }
            if !is_live {
                return Ok(());
            }
            sleep(REFRESH_INTERVAL).await;
        }
    })
}

struct View {
    output: Output,
    limit: usize,
    is_live: bool,
}

impl View {
    fn show<T: serde::Serialize, const N: usize>(
        &self,
        mut top: Top<T>,
        titles: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> anyhow::Result<()> {
        let more = top.rows.len().saturating_sub(self.limit);
        top.rows.truncate(self.limit);
        if self.is_live {
            print(CLEAR_SCREEN)?;
        }
        self.output.show(&top.rows, |text| {
            text.table(titles, top.rows.iter().map(row));
            if more > 0 {
                text.line(format_args!("{more} more; raise --limit to see them."));
            }
        })?;
        if !top.silent_brokers.is_empty() {
            note(format_args!(
                "warning: the clients of broker {} are missing, for want of an answer",
                list(&top.silent_brokers)
            ));
        }
        Ok(())
    }
}

async fn show_clients(admin: &Admin, view: &View, arguments: &Arguments) -> anyhow::Result<()> {
    let top = admin.busiest_clients(arguments.topic.clone(), arguments.by, arguments.sort).await?;
    let titles = [
        "USER",
        "CLIENT-ID",
        "HOST",
        "TOPIC",
        "PRODUCED/S",
        "FETCHED/S",
        "REQUESTS/S",
        "ERRORS/S",
        "THROTTLED",
    ];
    view.show(top, titles, |it| {
        let (who, usage) = (&it.who, &it.per_second);
        let [user, client_id, host, topic] =
            [&who.user, &who.client_id, &who.host, &who.topic].map(|it| optional(it.as_ref()));
        [
            user,
            client_id,
            host,
            topic,
            size(usage.produced_bytes as u64),
            size(usage.fetched_bytes as u64),
            format!("{:.1}", usage.requests),
            format!("{:.1}", usage.errors),
            format!("{:.0} ms/s", usage.throttled_ms),
        ]
    })
}

async fn show_connections(admin: &Admin, view: &View) -> anyhow::Result<()> {
    let titles = [
        "USER",
        "CLIENT-ID",
        "HOST",
        "SOFTWARE",
        "VERSION",
        "BROKER",
        "LISTENER",
        "OPEN",
        "OLDEST",
    ];
    view.show(admin.connections().await?, titles, |it| {
        let given = |text: &String| optional(Some(text).filter(|text| !text.is_empty()));
        [
            it.client.user.clone(),
            given(&it.client.client_id),
            it.client.host.clone(),
            given(&it.software),
            given(&it.version),
            it.broker.to_string(),
            it.listener.clone(),
            it.count.to_string(),
            age(it.oldest_ms),
        ]
    })
}
