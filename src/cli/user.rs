//! `klamm user`: lists SCRAM users, and sets and deletes their passwords.

use std::io::{self, IsTerminal};

use anyhow::{Context, ensure};
use serde_json::json;

use super::connect::Options;
use super::output::{Output, list};
use super::terminal::Confirmation;
use crate::admin::Admin;
use crate::config::Secret;
use crate::security::scram::Hash;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List SCRAM users
    List,
    /// Create a user or change its password, which is asked for or read from standard input
    Set {
        user: String,
        /// Only for this mechanism, in place of both
        #[arg(long, value_enum, ignore_case = true)]
        mechanism: Option<Mechanism>,
        /// How often the password is hashed, from 4096 to 16384
        #[arg(long, value_name = "COUNT", default_value_t = 4096, value_parser = clap::value_parser!(u16).range(4096..=16384))]
        iterations: u16,
    },
    /// Delete a user's passwords; its ACLs stay
    Delete {
        user: String,
        /// Only for this mechanism, in place of both
        #[arg(long, value_enum, ignore_case = true)]
        mechanism: Option<Mechanism>,
        #[command(flatten)]
        consent: Confirmation,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mechanism {
    #[value(name = "SCRAM-SHA-256")]
    Sha256,
    #[value(name = "SCRAM-SHA-512")]
    Sha512,
}

fn hashes(mechanism: Option<Mechanism>) -> &'static [Hash] {
    match mechanism {
        Some(Mechanism::Sha256) => &[Hash::Sha256],
        Some(Mechanism::Sha512) => &[Hash::Sha512],
        None => &[Hash::Sha256, Hash::Sha512],
    }
}

pub(super) fn run(Arguments { command, options }: Arguments) -> anyhow::Result<()> {
    options.run(async |admin, output| match command {
        Command::List => {
            let users = admin.users().await?;
            let rows = users.iter().flat_map(|user| {
                user.credentials.iter().map(|it| {
                    [user.name.clone(), it.mechanism.to_owned(), it.iterations.to_string()]
                })
            });
            output.show(&users, |text| text.table(["USER", "MECHANISM", "ITERATIONS"], rows))
        }
        Command::Set { user, mechanism, iterations } => {
            let password = password()?;
            for &hash in hashes(mechanism) {
                admin.set_password(&user, hash, &password, iterations).await?;
            }
            report(output, "Set", &user, hashes(mechanism))
        }
        Command::Delete { user, mechanism, consent } => {
            delete(admin, output, &user, hashes(mechanism), &consent).await
        }
    })
}

/// Reads the password from the terminal or from standard input. No flag takes it, since other users
/// can see a command's arguments.
fn password() -> anyhow::Result<Secret> {
    let password = if io::stdin().is_terminal() {
        let first = rpassword::prompt_password("Password: ")?;
        ensure!(first == rpassword::prompt_password("Once more: ")?, "the two passwords differ");
        first
    } else {
        io::stdin().lines().next().transpose()?.unwrap_or_default()
    };
    ensure!(!password.is_empty(), "the password is empty");
    Ok(Secret::new(password))
}

async fn delete(
    admin: &Admin,
    output: Output,
    name: &str,
    selected: &[Hash],
    consent: &Confirmation,
) -> anyhow::Result<()> {
    let user = admin.users().await?.into_iter().find(|user| user.name == name);
    let credentials = user.with_context(|| format!("user {name} does not exist"))?.credentials;
    let hashes: Vec<_> =
        credentials.iter().map(|it| it.hash).filter(|it| selected.contains(it)).collect();
    ensure!(!hashes.is_empty(), "user {name} has no password for that mechanism");
    let mechanisms = list(hashes.iter().map(|hash| hash.mechanism().name()));
    consent.ask(|text| {
        text.line(format_args!("This deletes the password of user {name} for {mechanisms}."))
    })?;
    for &hash in &hashes {
        admin.delete_password(name, hash).await?;
    }
    report(output, "Deleted", name, &hashes)
}

fn report(output: Output, verb: &str, user: &str, hashes: &[Hash]) -> anyhow::Result<()> {
    let mechanisms: Vec<_> = hashes.iter().map(|hash| hash.mechanism().name()).collect();
    let line = format!("{verb} the password of user {user} for {}.", list(&mechanisms));
    output.show(&json!({ "name": user, "mechanisms": mechanisms }), |text| text.line(line))
}
