//! `klamm mirror`: copies another cluster's topics with their offsets, and promotes the copies.

mod check;
mod status;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};

use super::connect::{Options, warn_of_unused};
use super::output::{Output, Text, count};
use super::terminal::Confirmation;
use crate::admin::Admin;
use crate::cluster::controller::TopicPattern;
use crate::config::{ClientProperties, Sources};
use crate::protocol::mirror::{
    ChangeKind, MirrorSettings, MirrorStatus, Preview, Promotion, SourceSettings, Stage,
    TopicStatus,
};
use crate::security::without_files;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Begin to copy a Kafka or klamm cluster into read-only topics of this one
    Create(Create),
    /// List the mirrors
    List,
    /// Show each topic's lag, progress and time left, and why anything has stopped
    ///
    /// Exits with 3 if something is not being copied.
    Status {
        name: String,
        /// Show progress until everything that the source has now is here
        #[arg(long)]
        wait: bool,
    },
    /// Compare every record with the source's
    ///
    /// Exits with 3 if anything differs, or is not being copied.
    Check {
        name: String,
        /// Only the topics whose whole name matches
        #[arg(long, value_name = "REGEX")]
        topics: Option<String>,
    },
    /// Wait until the source is quiet and nothing is missing, then make the topics writable
    Promote {
        name: String,
        /// Only the topics whose whole name matches
        #[arg(long, value_name = "REGEX")]
        topics: Option<String>,
        /// Do not wait for the source; whatever is not copied yet is left behind
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        confirmation: Confirmation,
    },
    /// Stop copying for now
    Pause { name: String },
    /// Go on after a pause, or call off a promotion that is still waiting
    Resume { name: String },
    /// Change a mirror's throttle, or its source's address and credentials
    #[command(group(clap::ArgGroup::new("change").required(true).multiple(true).args(["source", "source_config", "throttle"])))]
    Update {
        name: String,
        #[command(flatten)]
        source: Source,
        /// Bytes per second for each broker of this cluster, or 0 for no limit
        #[arg(long, value_name = "BYTES")]
        throttle: Option<u64>,
    },
    /// Delete a mirror; its promoted topics stay
    Delete {
        name: String,
        /// Also delete its topics that are not promoted
        #[arg(long)]
        with_topics: bool,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

#[derive(clap::Args)]
struct Source {
    /// Brokers of the other cluster, separated by commas
    #[arg(long, value_name = "HOST:PORT")]
    source: Option<String>,
    /// A file of Kafka's client properties, for TLS and SASL with the source
    #[arg(long, value_name = "FILE")]
    source_config: Option<PathBuf>,
}

#[derive(clap::Args)]
struct Create {
    name: String,
    #[command(flatten)]
    source: Source,
    /// Only the topics whose whole name matches
    #[arg(long, value_name = "REGEX")]
    topics: Option<String>,
    /// Bytes per second for each broker of this cluster
    #[arg(long, value_name = "BYTES")]
    throttle: Option<u64>,
    /// What not to copy
    #[arg(long, value_delimiter = ',')]
    without: Vec<Extra>,
    /// Say what would be copied and what would not, and create nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    confirmation: Confirmation,
}

/// What a mirror copies beside topics.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Extra {
    Groups,
    Acls,
    Quotas,
}

pub(super) fn run(Arguments { command, options }: Arguments) -> anyhow::Result<ExitCode> {
    options.run(async |admin, output| {
        let change = async |name: &str, change, done: &str| {
            admin.change_mirror(name, change).await?;
            output.show(&serde_json::json!({ "mirror": name }), |text| {
                text.line(format_args!("Mirror {name} is {done}."));
            })
        };
        match command {
            Command::Create(create) => create.run(admin, output).await?,
            Command::List => status::list(admin, output).await?,
            Command::Status { name, wait } => return status::run(admin, output, &name, wait).await,
            Command::Check { name, topics } => {
                return check::run(admin, output, &name, topics.as_deref()).await;
            }
            Command::Promote { name, topics, force, confirmation } => {
                let promotion = Promotion { topics, is_forced: force };
                promote(admin, output, &name, promotion, &confirmation).await?;
            }
            Command::Pause { name } => change(&name, ChangeKind::Pause(()), "paused").await?,
            Command::Resume { name } => change(&name, ChangeKind::Resume(()), "running").await?,
            Command::Update { name, source, throttle } => {
                let is_source_given = source.source.is_some() || source.source_config.is_some();
                let source = is_source_given.then(|| source.read()).transpose()?;
                let mut changes = Vec::from_iter(source.map(ChangeKind::SetSource));
                changes.extend(throttle.map(ChangeKind::SetThrottle));
                let last = changes.pop().context("nothing is to be changed")?;
                for earlier in changes {
                    admin.change_mirror(&name, earlier).await?;
                }
                change(&name, last, "changed").await?;
            }
            Command::Delete { name, with_topics, confirmation } => {
                if with_topics {
                    let mut topics = admin.mirror(&name, false).await?.topics;
                    topics.retain(|topic| topic.stage() < Stage::Promoted);
                    confirmation.ask(|text| {
                        let topics = count(topics.len(), "topic");
                        text.line(format_args!(
                            "This deletes {topics} here, and all their records."
                        ));
                    })?;
                }
                change(&name, ChangeKind::Delete(with_topics), "deleted").await?;
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}

impl Source {
    fn read(self) -> anyhow::Result<SourceSettings> {
        let mut sources = Sources::default();
        if let Some(file) = &self.source_config {
            sources.add_file(file)?;
        }
        let given = sources.into_pairs();
        let properties = ClientProperties::new(given.clone())?;
        warn_of_unused(&properties);
        let bootstrap = self.source.or(properties.bootstrap.clone());
        let bootstrap = bootstrap.context("name the source with --source HOST:PORT")?;
        Ok(SourceSettings { bootstrap, properties: without_files(given, &properties)? })
    }
}

impl Create {
    async fn run(self, admin: &Admin, output: Output) -> anyhow::Result<()> {
        let Self { name, source, topics, throttle, without, dry_run, confirmation } = self;
        let settings = MirrorSettings {
            source: source.read()?,
            topics,
            throttle: throttle.unwrap_or(0),
            skips_groups: without.contains(&Extra::Groups),
            skips_acls: without.contains(&Extra::Acls),
            skips_quotas: without.contains(&Extra::Quotas),
        };
        let is_new = admin.mirror(&name, false).await.is_err();
        ensure!(is_new, "a mirror of this name exists already");
        let preview = admin.preview_mirror(settings.clone()).await?;
        if dry_run {
            return output.show(&preview, |text| {
                let rows = preview.topics.iter().map(|it| {
                    let action = if it.exists { "becomes a copy" } else { "is created" };
                    [it.name.clone(), it.partitions.to_string(), action.to_owned()]
                });
                text.table(["TOPIC", "PARTITIONS", "HERE"], rows);
                describe_left_out(&preview, text);
                text.line("");
                text.line("Nothing was changed.");
            });
        }
        let taken_over = preview.topics.iter().filter(|topic| topic.exists).count();
        if taken_over > 0 {
            confirmation.ask(|text| {
                text.line(format_args!(
                    "The source has promoted its copy of {} of this cluster, which will now be \
                     read-only. Records that never reached the source are moved out of them, into \
                     the folder `truncated` of the data directories.",
                    count(taken_over, "topic")
                ));
            })?;
        }
        admin.create_mirror(&name, settings).await?;
        output.show(&preview, |text| {
            let topics = count(preview.topics.len(), "topic");
            text.line(format_args!(
                "Mirror {name} copies {topics}. See `klamm mirror status {name}`."
            ));
            describe_left_out(&preview, text);
        })
    }
}

fn describe_left_out(preview: &Preview, text: &mut Text) {
    status::describe_remarks("Does not carry over:", &preview.left_out, text);
}

async fn promote(
    admin: &Admin,
    output: Output,
    name: &str,
    promotion: Promotion,
    confirmation: &Confirmation,
) -> anyhow::Result<()> {
    let pattern = TopicPattern::new(promotion.topics.as_deref())?;
    let is_whole_mirror = promotion.topics.is_none();
    let chosen = |status: &MirrorStatus| -> Vec<TopicStatus> {
        status.topics.iter().filter(|topic| pattern.selects(&topic.name)).cloned().collect()
    };
    if promotion.is_forced && confirmation.will_ask() {
        let mut topics = chosen(&admin.mirror(name, false).await?);
        topics.retain(|topic| topic.stage() < Stage::Sealing);
        let lag: u64 = topics.iter().filter_map(|topic| topic.lag).fold(0, u64::saturating_add);
        confirmation.ask(|text| {
            text.line(format_args!(
                "This makes {} writable without the records that are not copied yet. Those were at \
                 least {lag}, when the source last answered.",
                count(topics.len(), "topic")
            ));
        })?;
    }
    admin.change_mirror(name, ChangeKind::Promote(promotion)).await?;
    let status = status::follow(admin, name, false, |status| {
        let stages = chosen(status).into_iter().map(|topic| topic.stage());
        let stage = stages.chain(is_whole_mirror.then(|| status.stage())).min();
        ensure!(stage != Some(Stage::Following), "the promotion was called off");
        ensure!(stage >= Some(Stage::Sealing) || !status.paused, "the mirror was paused");
        Ok(stage.is_none_or(|stage| stage == Stage::Promoted))
    });
    let status = status.await?;
    output.show(&status, |text| {
        let topics = count(chosen(&status).len(), "topic");
        text.line(format_args!("Promoted {topics}. Producers can now write to this cluster."));
        status::describe_remarks("Warnings:", &status.warnings, text);
    })
}
