//! `klamm storage`: the commands that work on a node's data directories directly, and in `bucket`
//! those for tiered storage.

mod bucket;
mod dump;
mod recover_quorum;
mod restore_topic;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use super::output::{self, count};
use super::serve::Settings;
use super::terminal::Confirmation;
use crate::base::types::TopicId;
use crate::cluster::quorum;
use crate::storage::store::LocalDisk;

use crate::storage::{CheckedDirectory, Corruption, LockedDirectory, backup, check_directory};

/// The exit code, which is that of `klamm status` for a critical problem.
const DAMAGED: u8 = 4;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Read all that a stopped node has stored, and name what is damaged
    ///
    /// Exits with 0 if all is sound, and with 4 if not.
    Check(Settings),
    /// Give up the damaged records of a stopped node, so that it can serve the rest
    ///
    /// The other records keep their offsets. A partition that another broker leads is copied from
    /// there anew.
    Repair {
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        consent: Confirmation,
    },
    /// Copy a node as it is at one moment, whether it runs or not
    Backup {
        #[command(flatten)]
        settings: Settings,
        /// A directory that is new or empty
        #[arg(long, value_name = "DIR")]
        to: PathBuf,
        /// An earlier backup on the same file system; only what has changed since is copied
        #[arg(long, value_name = "DIR")]
        since: Option<PathBuf>,
    },
    /// Fill a node's empty data directories from a backup
    ///
    /// Restore a cluster only as a whole. A single node of one that still runs needs no backup: it
    /// fills an empty directory from the others.
    Restore {
        #[command(flatten)]
        settings: Settings,
        #[arg(long, value_name = "DIR")]
        from: PathBuf,
    },
    /// Copy one topic from backups into a running cluster, as a new topic
    RestoreTopic(restore_topic::Arguments),
    /// Print the records in a file under truncated/
    DumpFile { file: PathBuf },
    /// Print the records that a stopped node has stored, as `klamm consume --json` does
    ///
    /// It needs no quorum. Damaged records are named and left out, and it then exits with 4.
    Dump(dump::Arguments),
    /// Make this stopped controller the only voter, when a majority of the voters is lost for good
    ///
    /// Stop every node first. Each partition goes on from the longest log that has survived. If
    /// several voters have survived, use the one whose metadata ends at the greatest term and
    /// index.
    RecoverQuorum(recover_quorum::Arguments),
    #[command(flatten)]
    Bucket(bucket::Command),
}

pub(super) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Check(settings) => return check(&settings, None),
        Command::Repair { settings, consent } => return check(&settings, Some(&consent)),
        Command::Bucket(command) => return bucket::run(command),
        Command::Dump(arguments) => return dump::run(&arguments),
        Command::RecoverQuorum(arguments) => recover_quorum::run(&arguments)?,
        Command::RestoreTopic(arguments) => restore_topic::run(arguments)?,
        Command::DumpFile { file } => dump::print_file(&file)?,
        Command::Backup { settings, to, since } => {
            let (bytes, shared) = backup::back_up(&settings.load()?, &to, since.as_deref())?;
            let new = since.map_or(String::new(), |_| {
                format!(", of which {} are new", output::size(bytes - shared))
            });
            say(format!("Backed up {} to {}{new}.", output::size(bytes), to.display()))?;
        }
        Command::Restore { settings, from } => {
            let size = output::size(backup::restore(&settings.load()?, &from)?);
            say(format!("Restored {size} from {}.", from.display()))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// `klamm storage check`, or with `consent`, `klamm storage repair`.
fn check(settings: &Settings, consent: Option<&Confirmation>) -> anyhow::Result<ExitCode> {
    let locked_dirs = LockedDirectory::take_used(&settings.load()?)?;
    let names = read_topic_names(&locked_dirs);
    let mut is_sound = names.is_ok();
    if let Err(error) = &names {
        say(format!("The metadata cannot be read, and no repair changes that: {error}"))?;
    }
    let names = names.unwrap_or_default();
    for locked in &locked_dirs {
        let checked = check_directory(locked)?;
        describe(&checked, &names).into_iter().try_for_each(say)?;
        if !checked.is_damaged() {
            continue;
        }
        let Some(consent) = consent else {
            is_sound = false;
            continue;
        };
        consent.ask(|text| text.line("A repair gives those records up."))?;
        let old = checked.repair()?;
        say(format!(
            "Repaired. The old files are in {}. The node deletes them once other replicas \
             have made up for every loss; otherwise, delete them when all is well.",
            old.display()
        ))?;
    }
    Ok(if is_sound { ExitCode::SUCCESS } else { DAMAGED.into() })
}

/// The topics' names, if one of the directories holds the metadata. Fails if that is damaged.
fn read_topic_names(locked_dirs: &[LockedDirectory]) -> io::Result<BTreeMap<TopicId, Arc<str>>> {
    match locked_dirs.iter().find(|locked| locked.holds_metadata()) {
        Some(home) => {
            quorum::topic_names(&*LocalDisk::inspect(&home.path.join("raft"), quorum::FAMILIES)?)
        }
        None => Ok(BTreeMap::new()),
    }
}

fn describe(checked: &CheckedDirectory<'_>, names: &BTreeMap<TopicId, Arc<str>>) -> Vec<String> {
    let CheckedDirectory { locked, store_damage, findings, .. } = checked;
    let mut lines = vec![format!(
        "{} is {}: {}, intact batches: {}",
        locked.path.display(),
        if checked.is_damaged() { "damaged" } else { "sound" },
        count(findings.logs, "partition"),
        findings.intact_batches,
    )];
    if let Some(cause) = store_damage {
        lines.push(format!("  {cause}"));
    }
    if checked.may_lack_more() {
        lines.push("  The last records of any partition may be missing too.".to_owned());
    }
    for (id, offsets, corruption) in &findings.losses {
        let topic = names.get(&id.topic).map_or(format!("with id {}", id.topic), Arc::to_string);
        let corruption = match corruption {
            Corruption::Damaged => "are damaged",
            Corruption::Missing => "are missing",
            Corruption::MissingInTransaction => {
                "are missing, perhaps with the end of a transaction"
            }
            Corruption::PerhapsMissing => "may lack more than compaction has removed",
        };
        let index = id.index;
        let first = offsets.start;
        let last = offsets.end.0 - 1;
        lines.push(format!(
            "  topic {topic}, partition {index}: offsets {first}-{last} {corruption}"
        ));
    }
    if findings.nameless_logs > 0 {
        let logs = count(findings.nameless_logs, "partition");
        lines.push(format!("  The records of {logs} are lost, since nothing says whose they are."));
    }
    lines
}

fn say(line: String) -> io::Result<()> {
    output::print((line + "\n").as_bytes())
}
