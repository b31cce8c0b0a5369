//! `klamm broker`: changes brokers' settings and log levels, and drains and removes brokers. The
//! controller moves the replicas and this command only watches, so it can be interrupted and run again.

use anyhow::ensure;
use serde_json::json;

use super::balance::follow;
use super::connect::Options;
use super::output::{Output, count, note, optional, size};
use super::settings;
use super::terminal::Confirmation;
use crate::admin::{Admin, Balance, BrokerLiveness, BrokerLoad, Configurable, SettingChanges};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show a broker's settings that differ from the default, or else those set for all brokers
    Config {
        id: Option<i32>,
        /// Also show those at their default
        #[arg(long, requires = "id")]
        all: bool,
    },
    /// Change settings while the brokers run
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Alter {
        /// [default: all brokers]
        id: Option<i32>,
        #[command(flatten)]
        changes: settings::Changes,
    },
    /// Show a broker's log levels, or change one until the broker restarts
    LogLevel {
        id: i32,
        /// trace, debug, info, warn, error or fatal
        level: Option<String>,
        #[arg(long, value_name = "NAME", default_value = "root")]
        logger: String,
        /// Let that logger follow the root logger again
        #[arg(long, conflicts_with = "level")]
        reset: bool,
    },
    /// List the replicas in each of a broker's data directories
    Dirs { id: i32 },
    /// Move every replica off a broker, and keep new ones away from it
    Drain {
        id: i32,
        /// Let it take its share again
        #[arg(long)]
        cancel: bool,
    },
    /// Drain a broker, remove it from the voters, wait until it has been stopped, and unregister it
    Decommission {
        id: i32,
        #[command(flatten)]
        consent: Confirmation,
    },
}

pub(super) fn run(Arguments { command, options }: Arguments) -> anyhow::Result<()> {
    let owner = |id: Option<i32>| id.map_or(Configurable::AllBrokers, Configurable::Broker);
    options.run(async |admin, output| match command {
        Command::Config { id, all } => {
            let mut settings = admin.settings_of(owner(id)).await?;
            settings.retain(|setting| all || setting.source != "default");
            settings::tabulate(output, &settings)
        }
        Command::Alter { id, changes } => {
            let changes = changes.by_name();
            admin.change_settings_of(owner(id), &changes).await?;
            // The values are left out, since they may be passwords.
            let result = json!({ "id": id, "settings": Vec::from_iter(changes.keys()) });
            let whom = id.map_or("all brokers".to_owned(), |id| format!("broker {id}"));
            output.show(&result, |text| text.line(format_args!("Changed {whom}.")))
        }
        Command::LogLevel { id, level, logger, reset } => {
            if level.is_none() && !reset {
                let levels = admin.settings_of(Configurable::Loggers(id)).await?;
                let rows = levels.iter().map(|it| [it.name.clone(), optional(it.value.as_ref())]);
                return output.show(&levels, |text| text.table(["LOGGER", "LEVEL"], rows));
            }
            let changes =
                SettingChanges::from([(logger.clone(), level.map(|it| it.to_uppercase()))]);
            admin.change_settings_of(Configurable::Loggers(id), &changes).await?;
            output.show(&json!({ "id": id, "levels": changes }), |text| {
                text.line(format_args!("Changed logger {logger} of broker {id}."))
            })
        }
        Command::Dirs { id } => show_dirs(admin, output, id).await,
        Command::Drain { id, cancel } => {
            admin.balance().await?.load_of(id)?;
            drain(admin, output, id, !cancel).await
        }
        Command::Decommission { id, consent } => {
            decommission(admin, output, admin.balance().await?.load_of(id)?, &consent).await
        }
    })
}

async fn show_dirs(admin: &Admin, output: Output, id: i32) -> anyhow::Result<()> {
    let replicas = admin.replicas_on(id).await?;
    let rows = replicas.iter().map(|it| {
        let state = if it.is_future { "arriving" } else { "current" };
        [
            it.dir.clone(),
            it.topic.clone(),
            it.partition.to_string(),
            state.to_owned(),
            size(it.size_bytes.max(0) as u64),
        ]
    });
    output.show(&replicas, |text| {
        text.table(["DIRECTORY", "TOPIC", "PARTITION", "STATE", "SIZE"], rows)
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
    let is_voter = admin.voters().await?.1.iter().any(|voter| voter.id == id);
    consent.ask(|text| {
        let replicas = count(replicas, "replica");
        text.line(format_args!("This moves {replicas} off broker {id}, and removes the broker."));
        if is_voter {
            text.line("The node is also a voter, and leaves the quorum.");
        }
    })?;
    admin.set_draining(id, true).await?;
    let drained = follow(admin, |balance| replicas_left(balance, id)).await?;
    // It leaves the quorum before it is stopped, so that the quorum never counts it as down.
    admin.remove_voter(id).await?;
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
