//! `klamm group redrive`: sends a share group's dead letters back to their topics.

use anyhow::Context;

use crate::admin::{Admin, Position, RedriveMode, RedriveReport};
use crate::cli::output::{Output, Text, count};
use crate::cli::terminal::{Confirmation, Progress};

#[derive(clap::Args)]
pub(super) struct Arguments {
    group: String,
    /// Where to begin in the dead-letter topic: earliest, an offset, -N, an age such as 15m, or a
    /// time [default: where the last redrive stopped]
    #[arg(long, value_name = "POSITION", allow_negative_numbers = true)]
    from: Option<Position>,
    /// Count the letters, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Confirmation,
}

pub(super) async fn run(admin: &Admin, output: Output, arguments: Arguments) -> anyhow::Result<()> {
    let Arguments { group, from, dry_run, consent } = arguments;
    let plan = admin.plan_redrive(&group, from).await?;
    let redrive = async |mode, verb: &str| {
        let mut progress = Progress::new();
        let show = |so_far: &RedriveReport| {
            progress.show(format_args!("{verb} {}", count(so_far.sent(), "record")));
        };
        admin.redrive(&plan, mode, show).await
    };
    let show = |report: &RedriveReport, verb: &str| {
        output.show(report, |text| {
            tabulate(report, text);
            let records = count(report.sent(), "record");
            text.line(format_args!(
                "{verb} {records} of group {group} back from {}.",
                report.dead_letter_topic
            ));
        })
    };
    if dry_run {
        return show(&redrive(RedriveMode::DryRun, "found").await?, "Would send");
    }
    if consent.will_ask() {
        let preview = redrive(RedriveMode::DryRun, "found").await?;
        // With --from, even a run that finds nothing moves where the next one begins.
        if from.is_some() || !preview.topics.is_empty() || preview.malformed > 0 {
            consent.ask(|text| {
                text.line(format_args!(
                    "This writes {} again. Every group that reads these topics gets them, not only {group}:",
                    count(preview.sent(), "record")
                ));
                tabulate(&preview, text);
            })?;
        }
    }
    let report = redrive(RedriveMode::Send, "sent").await;
    show(&report.context("the redrive stopped; run it again without --from to go on")?, "Sent")
}

fn tabulate(report: &RedriveReport, text: &mut Text) {
    let rows = report.topics.iter().map(|(topic, it)| {
        let skipped = it.no_record + it.no_partition;
        [topic.clone(), it.originals.to_string(), it.copies.to_string(), skipped.to_string()]
    });
    text.table(["TOPIC", "ORIGINALS", "COPIES", "SKIPPED"], rows);
    let mut explain = |letters: u64, reason: &str| {
        if letters > 0 {
            text.line(format_args!("{} skipped: {reason}.", count(letters, "letter")));
        }
    };
    for (topic, it) in &report.topics {
        explain(
            it.no_record,
            &format!("the record is no longer in {topic}, and the letter has no copy"),
        );
        explain(
            it.no_partition,
            &format!("topic {topic}, or the record's partition of it, does not exist"),
        );
    }
    explain(report.malformed, "the headers name no topic, partition and offset");
}
