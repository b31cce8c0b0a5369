//! `klamm broker`. The controller moves the replicas, so an interrupted command can be repeated.

use anyhow::ensure;
use serde_json::json;

use super::balance::follow;
use super::connect::Options;
use super::output::{Output, count, note};
use super::terminal::Consent;
use crate::admin::{Admin, Balance, BrokerLoad};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Move every replica off a broker, and keep new ones away from it
    Drain {
        id: i32,
        /// Let it take its share again
        #[arg(long)]
        cancel: bool,
    },
    /// Drain a broker, wait until it has been stopped, and unregister it
    Decommission {
        id: i32,
        #[command(flatten)]
        consent: Consent,
    },
}

pub(super) fn run(Arguments { command, options }: Arguments) -> anyhow::Result<()> {
    options.run(async |admin, output| {
        let (Command::Drain { id, .. } | Command::Decommission { id, .. }) = command;
        let share = admin.balance().await?.share(id)?.clone();
        match command {
            Command::Drain { cancel, .. } => drain(admin, output, id, !cancel).await,
            Command::Decommission { consent, .. } => {
                decommission(admin, output, &share, &consent).await
            }
        }
    })
}

async fn drain(admin: &Admin, output: Output, id: i32, drains: bool) -> anyhow::Result<()> {
    admin.set_draining(id, drains).await?;
    let line = match drains {
        true => {
            follow(admin, |balance| replicas_left(balance, id)).await?;
            format!("Broker {id} has no replicas.")
        }
        false => format!("Broker {id} takes replicas again."),
    };
    output.show(&json!({ "id": id, "draining": drains }), |text| text.line(line))
}

async fn decommission(
    admin: &Admin,
    output: Output,
    &BrokerLoad { id, replicas, .. }: &BrokerLoad,
    consent: &Consent,
) -> anyhow::Result<()> {
    let is_voter = admin.is_voter(id).await?;
    consent.ask(|text| {
        let replicas = count(replicas, "replica");
        text.line(format_args!("This moves {replicas} off broker {id}, and removes the broker."));
    })?;
    admin.set_draining(id, true).await?;
    let drained = follow(admin, |balance| replicas_left(balance, id)).await?;
    if is_voter {
        note(format_args!(
            "Node {id} is also a voter. Remove it with `kafka-metadata-quorum.sh remove-controller`, \
             or the quorum will count it as down."
        ));
    }
    if drained.share(id)?.state == "up" {
        note(format_args!("Broker {id} has no replicas. Stop it now."));
    }
    // A topic that needs every broker can give it a new replica meanwhile.
    let until_stopped = |balance: &Balance| {
        let waiting = format!("waiting for broker {id} to stop");
        Ok(replicas_left(balance, id)?.or((balance.share(id)?.state == "up").then_some(waiting)))
    };
    follow(admin, until_stopped).await?;
    admin.unregister(id).await?;
    let result = json!({ "id": id, "unregistered": true, "voter": is_voter });
    output.show(&result, |text| text.line(format_args!("Removed broker {id}.")))
}

fn replicas_left(balance: &Balance, id: i32) -> anyhow::Result<Option<String>> {
    let &BrokerLoad { replicas, planned_replicas, draining, .. } = balance.share(id)?;
    ensure!(draining, "the drain of broker {id} was cancelled");
    let (left, moving) = (count(replicas, "replica"), balance.moving.len());
    ensure!(
        replicas == 0 || planned_replicas < replicas || moving > 0,
        "broker {id} keeps {left}, for want of a leader or of another broker that has space and \
         none of the partition. Start or add a broker, or give up with `klamm broker drain {id} --cancel`"
    );
    Ok((replicas > 0).then(|| format!("{left} left on broker {id}, {moving} moving")))
}
