//! `klamm schema`: lists, shows, registers, compares, checks and deletes schemas.

mod file;
mod import;

use std::process::ExitCode;

use anyhow::bail;
use serde::Deserialize;
use serde_json::{Value, json};

use super::connect::Options;
use super::output::{Output, Text, count, escaped, list, print};
use super::terminal::Confirmation;
use crate::admin::{Admin, Error, in_path, readable};
use crate::registry::VersionRecord;
use file::SchemaFile;

/// The exit code of `check` for a schema that would be refused. 1 stands for an error.
const INCOMPATIBLE: u8 = 3;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the subjects, or the versions of one
    List {
        subject: Option<String>,
        /// Also those that are soft-deleted
        #[arg(long)]
        deleted: bool,
    },
    /// Print a schema
    Show {
        #[arg(required_unless_present = "id")]
        subject: Option<String>,
        #[arg(long, value_name = "N", default_value = "latest")]
        version: String,
        /// The schema with this id, in place of a subject's
        #[arg(long, value_name = "N", conflicts_with_all = ["subject", "version"])]
        id: Option<i32>,
    },
    /// Add a file as a subject's next version, unless the subject has it already
    Register {
        subject: String,
        #[command(flatten)]
        file: SchemaFile,
    },
    /// Say whether a file could be registered, and if not, why; exits with 3 then
    Check {
        subject: String,
        #[command(flatten)]
        file: SchemaFile,
    },
    /// Print what differs between two versions
    Compare {
        subject: String,
        old: String,
        #[arg(default_value = "latest")]
        new: String,
    },
    /// Show or set the compatibility level and the mode, of a subject or by default
    Config {
        subject: Option<String>,
        /// NONE, BACKWARD, FORWARD or FULL; the last three also with _TRANSITIVE
        #[arg(long, value_name = "LEVEL")]
        compatibility: Option<String>,
        /// READWRITE, READONLY or IMPORT
        #[arg(long)]
        mode: Option<String>,
    },
    /// Soft-delete a subject or one version; records with its schemas can still be read
    Delete {
        subject: String,
        #[arg(long, value_name = "N")]
        version: Option<u32>,
        /// Delete for good what is soft-deleted; records with its schemas become unreadable
        #[arg(long)]
        permanent: bool,
        #[command(flatten)]
        consent: Confirmation,
    },
    /// Copy all schemas from another registry, with their ids and compatibility levels
    Import(import::Arguments),
}

#[derive(Deserialize)]
struct Verdict {
    messages: Vec<String>,
}

pub(super) fn run(Arguments { command, options }: Arguments) -> anyhow::Result<ExitCode> {
    options.run(async |admin, output| {
        match command {
            Command::List { subject: None, deleted } => {
                let subjects: Vec<String> =
                    admin.registry("GET", format!("/subjects?deleted={deleted}"), "").await?;
                output.show(&subjects, |text| {
                    text.table(["SUBJECT"], subjects.iter().map(|it| [it.clone()]))
                })?;
            }
            Command::List { subject: Some(subject), deleted } => {
                list_versions(admin, output, &subject, deleted).await?
            }
            Command::Show { subject: Some(subject), version, .. } => {
                let version = admin.schema_version(&subject, &version).await?;
                show_text(output, &version, &readable(&version.definition))?;
            }
            Command::Show { id, .. } => {
                let definition =
                    admin.registry("GET", format!("/schemas/ids/{}", id.unwrap_or(0)), "").await?;
                show_text(output, &definition, &readable(&definition))?;
            }
            Command::Register { subject, file } => {
                let reply: Value =
                    file.send(admin, format!("/subjects/{}/versions?", in_path(&subject))).await?;
                let line = format!(
                    "Version {} of {subject} has the id {}.",
                    reply["version"], reply["id"]
                );
                output.show(&reply, |text| text.line(line))?;
            }
            Command::Check { subject, file } => return check(admin, output, &subject, file).await,
            Command::Compare { subject, old, new } => {
                let diff = admin.compare_versions(&subject, &old, &new).await?;
                show_text(output, &json!({ "diff": diff }), &diff)?;
            }
            Command::Config { subject, compatibility, mode } => {
                configure(admin, output, subject.as_deref(), compatibility, mode).await?;
            }
            Command::Delete { subject, version, permanent, consent } => {
                delete(admin, output, (&subject, version), permanent, consent).await?;
            }
            Command::Import(arguments) => import::run(admin, output, arguments).await?,
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// Prints `result` with `--json`, and otherwise `text`.
fn show_text(output: Output, result: &impl serde::Serialize, text: &str) -> anyhow::Result<()> {
    if output.is_json {
        return output.show(result, |_| {});
    }
    // An imported schema may be indented with tabs.
    let lines = text.lines().map(|line| escaped(line.replace('\t', "  ").as_bytes()) + "\n");
    Ok(print(String::from_iter(lines).as_bytes())?)
}

async fn list_versions(
    admin: &Admin,
    output: Output,
    subject: &str,
    deleted: bool,
) -> anyhow::Result<()> {
    let target =
        |rest: String| format!("/subjects/{}/versions{rest}?deleted={deleted}", in_path(subject));
    let mut versions = Vec::<VersionRecord>::new();
    for number in admin.registry::<Vec<i32>>("GET", target(String::new()), "").await? {
        versions.push(admin.registry("GET", target(format!("/{number}")), "").await?);
    }
    let rows = versions.iter().map(|it| {
        let references =
            it.definition.references.iter().map(|it| format!("{}:{}", it.subject, it.version));
        let state = if it.deleted { "deleted" } else { "active" };
        [
            it.version.to_string(),
            it.id.to_string(),
            it.definition.format.to_string(),
            state.into(),
            list(references),
        ]
    });
    output.show(&versions, |text| {
        text.table(["VERSION", "ID", "FORMAT", "STATE", "REFERENCES"], rows)
    })
}

async fn check(
    admin: &Admin,
    output: Output,
    subject: &str,
    file: SchemaFile,
) -> anyhow::Result<ExitCode> {
    let target = format!("/compatibility/subjects/{}/versions?verbose=true&", in_path(subject));
    let Verdict { messages } = file.send(admin, target).await?;
    let describe = |text: &mut Text| {
        let verdict = if messages.is_empty() { "compatible with" } else { "not compatible with" };
        text.line(format_args!("The schema is {verdict} {subject}."));
        for message in &messages {
            text.line(format_args!("  {message}"));
        }
    };
    output
        .show(&json!({ "is_compatible": messages.is_empty(), "messages": messages }), describe)?;
    Ok(if messages.is_empty() { ExitCode::SUCCESS } else { INCOMPATIBLE.into() })
}

async fn configure(
    admin: &Admin,
    output: Output,
    subject: Option<&str>,
    compatibility: Option<String>,
    mode: Option<String>,
) -> anyhow::Result<()> {
    let target =
        |kind| format!("/{kind}/{}?defaultToGlobal=true", in_path(subject.unwrap_or_default()));
    let mut changes = [("mode", "mode", mode), ("config", "compatibility", compatibility)];
    // The level cannot be changed in a read-only mode.
    if changes[0].2.as_ref().is_some_and(|mode| mode.to_ascii_uppercase().starts_with("READONLY")) {
        changes.reverse();
    }
    for (kind, name, value) in changes {
        if let Some(value) = value {
            admin
                .registry::<Value>("PUT", target(kind), json!({ name: value }).to_string())
                .await?;
        }
    }
    let config: Value = admin.registry("GET", target("config"), "").await?;
    let mode: Value = admin.registry("GET", target("mode"), "").await?;
    let (level, mode) = (&config["compatibilityLevel"], &mode["mode"]);
    let row = [level, mode].map(|it| it.as_str().unwrap_or_default().to_owned());
    output.show(&json!({ "compatibility": level, "mode": mode }), |text| {
        text.table(["COMPATIBILITY", "MODE"], [row])
    })
}

async fn delete(
    admin: &Admin,
    output: Output,
    (subject, version): (&str, Option<u32>),
    is_permanent: bool,
    consent: Confirmation,
) -> anyhow::Result<()> {
    let what =
        version.map_or(format!("subject {subject}"), |it| format!("version {it} of {subject}"));
    consent.ask(|text| match is_permanent {
        true => text.line(format_args!(
            "This deletes {what} for good. Records that use it may become unreadable."
        )),
        false => text
            .line(format_args!("This soft-deletes {what}. Records that use it can still be read.")),
    })?;
    let rest = version.map_or(String::new(), |it| format!("/versions/{it}"));
    let target = format!("/subjects/{}{rest}?permanent={is_permanent}", in_path(subject));
    let deleted = match admin.registry::<Value>("DELETE", target, "").await {
        Err(Error::NotFound(message)) => {
            bail!(message.replace("Set permanent=true", "Pass --permanent"))
        }
        outcome => outcome?,
    };
    let versions = count(deleted.as_array().map_or(1, Vec::len), "version");
    output.show(&deleted, |text| text.line(format_args!("Deleted {versions} of {subject}.")))
}
