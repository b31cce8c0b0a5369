//! `klamm voter`: lists, adds and removes the voters of the controller quorum.

use anyhow::ensure;
use serde_json::json;

use super::connect::Options;
use super::terminal::Confirmation;
use crate::base::types::Address;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the voters, with how far each is behind
    List,
    /// Make a running controller a voter
    Add {
        id: i32,
        /// Where the other controllers reach it
        #[arg(value_name = "HOST:PORT")]
        address: Address,
        /// The first of its controller.listener.names
        #[arg(long, value_name = "NAME", default_value = "CONTROLLER")]
        listener: String,
    },
    /// Remove a voter, whether it runs or not
    Remove {
        id: i32,
        #[command(flatten)]
        consent: Confirmation,
    },
}

pub(super) fn run(Arguments { command, options }: Arguments) -> anyhow::Result<()> {
    options.run(async |admin, output| match command {
        Command::List => {
            let (active, voters) = admin.voters().await?;
            let rows = voters.iter().map(|it| {
                let role = if it.id == active { "active" } else { "standby" };
                [
                    it.id.to_string(),
                    role.to_owned(),
                    if it.up { "up" } else { "down" }.to_owned(),
                    it.lag.to_string(),
                ]
            });
            output.show(&json!({ "controller": active, "voters": voters }), |text| {
                text.table(["NODE", "ROLE", "STATE", "LAG"], rows)
            })
        }
        Command::Add { id, address, listener } => {
            admin.add_voter(id, &listener, &address).await?;
            output.show(&json!({ "id": id, "voter": true }), |text| {
                text.line(format_args!("Node {id} is a voter."))
            })
        }
        Command::Remove { id, consent } => {
            let (_, voters) = admin.voters().await?;
            ensure!(voters.iter().any(|it| it.id == id), "node {id} is no voter");
            consent.ask(|text| {
                text.line(format_args!(
                    "This removes node {id} from the quorum, and leaves {} there.",
                    voters.len() - 1
                ))
            })?;
            admin.remove_voter(id).await?;
            output.show(&json!({ "id": id, "voter": false }), |text| {
                text.line(format_args!("Removed voter {id}."))
            })
        }
    })
}
