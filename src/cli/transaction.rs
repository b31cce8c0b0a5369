//! `klamm transaction`: lists the open transactions, and aborts one.

use anyhow::Context;
use serde_json::json;

use super::connect::Options;
use super::output::{Output, Text, age, list, note, optional};
use super::terminal::Confirmation;
use crate::admin::{Admin, OpenTransactions};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the open transactions, and those that hang
    List,
    /// Abort a transaction by its id, or one that hangs by where it begins
    Abort(Abort),
}

#[derive(clap::Args)]
struct Abort {
    /// A transactional id; its producer is fenced
    #[arg(required_unless_present = "topic", conflicts_with = "topic")]
    id: Option<String>,
    #[arg(long, requires_all = ["partition", "start_offset"])]
    topic: Option<String>,
    #[arg(short, long, value_name = "N", requires = "topic")]
    partition: Option<i32>,
    /// The offset of its first record
    #[arg(long, value_name = "OFFSET", requires = "topic")]
    start_offset: Option<i64>,
    #[command(flatten)]
    consent: Confirmation,
}

pub(super) fn run(Arguments { command, options }: Arguments) -> anyhow::Result<()> {
    options.run(async |admin, output| match command {
        Command::List => {
            let open = admin.open_transactions().await?;
            if !open.is_complete {
                note("warning: some coordinators do not answer, so transactions may be missing; see `klamm status`");
            }
            output.show(&open, |text| describe(&open, text))
        }
        Command::Abort(arguments) => abort(admin, output, arguments).await,
    })
}

fn describe(open: &OpenTransactions, text: &mut Text) {
    let rows = open.coordinated.iter().map(|it| {
        [
            optional(it.id.as_ref()),
            it.producer_id.to_string(),
            it.state.clone(),
            age(it.age_ms),
            age(it.timeout_ms),
            list(&it.partitions),
        ]
    });
    text.table(["TRANSACTIONAL-ID", "PRODUCER", "STATE", "AGE", "TIMEOUT", "PARTITIONS"], rows);
    if open.hanging.is_empty() {
        return;
    }
    text.line("");
    text.line("These hang, since no coordinator knows them:");
    let rows = open.hanging.iter().map(|it| {
        [
            it.topic.clone(),
            it.partition.to_string(),
            it.start_offset.to_string(),
            it.producer_id.to_string(),
            age(it.age_ms),
        ]
    });
    text.table(["TOPIC", "PARTITION", "START-OFFSET", "PRODUCER", "AGE"], rows);
}

async fn abort(
    admin: &Admin,
    output: Output,
    Abort { id, topic, partition, start_offset, consent }: Abort,
) -> anyhow::Result<()> {
    let warn = |name: &str| {
        consent.ask(|text| text.line(format_args!("This aborts the transaction of {name}. Consumers with read_committed never see its records.")))
    };
    let aborted = |text: &mut Text| text.line("Aborted the transaction.");
    if let Some(id) = id {
        warn(&id)?;
        admin.abort_transaction(&id).await?;
        return output.show(&json!({ "id": id }), aborted);
    }
    let ((topic, partition), start_offset) =
        topic.zip(partition).zip(start_offset).context("name a transaction")?;
    let hanging = admin.hanging_transaction(&topic, partition, start_offset).await?;
    warn(&format!("producer {} in {topic}-{partition}", hanging.producer_id))?;
    // Its producer may have begun another one while the user was being asked.
    admin.abort_hanging(&admin.hanging_transaction(&topic, partition, start_offset).await?).await?;
    output.show(&hanging, aborted)
}
