//! `klamm broker`: is_draining and removes brokers. The controller moves the replicas and this
//! command only watches, so it can be interrupted and run again.

use anyhow::ensure;
use serde_json::json;

use super::balance::follow;
use super::connect::Options;
use super::output::{Output, count, note};
use super::terminal::Confirmation;
use crate::admin::{Admin, Balance, BrokerLiveness, BrokerLoad};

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
        consent: Confirmation,
    },
}

pub(super) fn run(Arguments { command, options }: Arguments) -> anyhow::Result<()> {
    options.run(async |admin, output| {
        let (Command::Drain { id, .. } | Command::Decommission { id, .. }) = command;
        let load = admin.balance().await?.load_of(id)?.clone();
        match command {
            Command::Drain { cancel, .. } => drain(admin, output, id, !cancel).await,
            Command::Decommission { consent, .. } => {
                decommission(admin, output, &load, &consent).await
            }
        }
    })
}

async fn drain(admin: &Admin, output: Output, id: i32, is_draining: bool) -> anyhow::Result<()> {
    admin.set_draining(id, is_draining).await?;
    let line = if is_draining {
        follow(admin, |balance| replicas_left(balance, id)).await?;
        format!("Broker {id} has no replicas.")
    } else {
        format!("Broker {id} takes replicas again.")
    };
    output.show(&json!({ "id": id, "draining": is_draining }), |text| text.line(line))
}

async fn decommission(
    admin: &Admin,
    output: Output,
    &BrokerLoad { id, replicas, .. }: &BrokerLoad,
    consent: &Confirmation,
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
    if drained.load_of(id)?.state == BrokerLiveness::Up {
        note(format_args!("Broker {id} has no replicas. Stop it now."));
    }
    // Keep checking for replicas too: a new topic that needs every broker still puts one here.
    let until_stopped = |balance: &Balance| {
        if let Some(line) = replicas_left(balance, id)? {
            return Ok(Some(line));
        }
        let is_up = balance.load_of(id)?.state == BrokerLiveness::Up;
        Ok(is_up.then(|| format!("waiting for broker {id} to stop")))
    };
    follow(admin, until_stopped).await?;
    admin.unregister(id).await?;
    let result = json!({ "id": id, "unregistered": true, "voter": is_voter });
    output.show(&result, |text| text.line(format_args!("Removed broker {id}.")))
}

/// A line of progress for a drain, or `None` once it is complete. Fails if the drain cannot go on.
fn replicas_left(balance: &Balance, id: i32) -> anyhow::Result<Option<String>> {
    let &BrokerLoad { replicas, planned_replicas, draining, .. } = balance.load_of(id)?;
    ensure!(draining, "the drain of broker {id} was cancelled");
    let left = count(replicas, "replica");
    let moving = balance.moving.len();
    ensure!(
        replicas == 0 || planned_replicas < replicas || moving > 0,
        "broker {id} keeps {left}, for want of a leader or of another broker that has space and \
         none of the partition. Start or add a broker, or give up with `klamm broker drain {id} --cancel`"
    );
    Ok((replicas > 0).then(|| format!("{left} left on broker {id}, {moving} moving")))
}
