//! `klamm profile`: saves connections under names, in a file that only this user can read.

use std::collections::BTreeMap;
use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::connect::{Connection, DEFAULT_BROKER, properties, warn_of_unused};
use super::output::{Output, optional};
use crate::base::types::Address;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the profiles
    List,
    /// Save a connection, or replace the one of that name
    Save {
        name: String,
        #[command(flatten)]
        connection: Connection,
    },
    /// Make a profile the current one, for commands that name no cluster
    Use {
        #[arg(required_unless_present = "none")]
        name: Option<String>,
        /// Go back to having none
        #[arg(long, conflicts_with = "name")]
        none: bool,
    },
    /// Delete a profile
    Delete { name: String },
}

#[derive(Default, Deserialize, Serialize)]
pub(super) struct Profiles {
    current: Option<String>,
    saved: BTreeMap<String, Connection>,
}

fn file() -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_CONFIG_HOME").filter(|it| !it.is_empty());
    let directory =
        chosen.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".config")))?;
    Some(directory.join("klamm/profiles.json"))
}

impl Profiles {
    pub(super) fn load() -> anyhow::Result<Self> {
        let Some(file) = file() else { return Ok(Self::default()) };
        let failure = || format!("cannot read {}", file.display());
        match fs::read(&file) {
            // A service's user often has no home, or is left with one that it may not enter.
            Err(error) if error.kind() == ErrorKind::NotFound || !file.exists() => {
                Ok(Self::default())
            }
            bytes => serde_json::from_slice(&bytes.with_context(failure)?).with_context(failure),
        }
    }

    pub(super) fn take(&mut self, name: &str) -> anyhow::Result<Connection> {
        self.saved.remove(name).with_context(|| missing(name))
    }

    pub(super) fn take_current(mut self) -> Option<Connection> {
        self.saved.remove(&self.current?)
    }

    fn store(&self) -> anyhow::Result<()> {
        let file = file().context("set HOME or XDG_CONFIG_HOME, to say where profiles are kept")?;
        let draft = file.with_extension(std::process::id().to_string());
        let write = || {
            file.parent().map_or(Ok(()), fs::create_dir_all)?;
            let mut out = fs::File::options()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(&draft)?;
            out.write_all(&serde_json::to_vec_pretty(self)?)?;
            out.sync_all()?;
            fs::rename(&draft, &file)
        };
        write().with_context(|| format!("cannot write {}", file.display()))
    }
}

fn missing(name: &str) -> String {
    format!("there is no profile {name}; see `klamm profile list`")
}

pub(super) fn run(Arguments { command, json }: Arguments) -> anyhow::Result<()> {
    let mut profiles = Profiles::load()?;
    match command {
        Command::List => return list(&profiles, Output { is_json: json }),
        Command::Save { name, mut connection } => {
            ensure!(
                connection != Connection::default(),
                "give --bootstrap-server or --command-config"
            );
            connection.command_config =
                connection.command_config.map(std::path::absolute).transpose()?;
            let properties = properties([&connection])?;
            Address::parse_list(properties.bootstrap.as_deref().unwrap_or(DEFAULT_BROKER))?;
            warn_of_unused(&properties);
            profiles.saved.insert(name, connection);
        }
        Command::Use { name, .. } => {
            if let Some(name) = &name {
                ensure!(profiles.saved.contains_key(name), missing(name));
            }
            profiles.current = name;
        }
        Command::Delete { name } => {
            profiles.take(&name)?;
            profiles.current.take_if(|current| *current == name);
        }
    }
    profiles.store()?;
    list(&profiles, Output { is_json: json })
}

/// The properties are left out, since they may hold a password.
fn list(profiles: &Profiles, output: Output) -> anyhow::Result<()> {
    let is_current = |name| profiles.current.as_ref() == Some(name);
    let listed = profiles.saved.iter().map(|(name, it)| {
        json!({ "name": name, "current": is_current(name), "bootstrap_server": it.bootstrap_server, "command_config": it.command_config })
    });
    let rows = profiles.saved.iter().map(|(name, it)| {
        let file = it.command_config.as_ref().map(|file| file.display());
        [
            name.clone(),
            optional(is_current(name).then_some("yes")),
            optional(it.bootstrap_server.as_ref()),
            optional(file),
        ]
    });
    output.show(&Vec::from_iter(listed), |text| {
        text.table(["PROFILE", "CURRENT", "BOOTSTRAP-SERVER", "COMMAND-CONFIG"], rows)
    })
}
