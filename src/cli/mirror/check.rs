//! `klamm mirror check`: has each partition's leader compare its log with the source's.

use std::process::ExitCode;

use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::status::{HAS_PROBLEMS, describe_remarks};
use crate::admin::{Admin, CheckedPartition};
use crate::cli::output::{Output, Text, count};
use crate::cli::terminal::Progress;
use crate::cluster::controller::TopicPattern;
use crate::protocol::mirror::Remark;

const CONCURRENT_PARTITIONS: usize = 4;

#[derive(Serialize)]
struct Report {
    partitions: Vec<CheckedPartition>,
    /// The differences, and whatever else of the source is not being copied.
    problems: Vec<Remark>,
}

pub(super) async fn run(
    admin: &Admin,
    output: Output,
    name: &str,
    topics: Option<&str>,
) -> anyhow::Result<ExitCode> {
    let pattern = TopicPattern::new(topics)?;
    let status = admin.mirror(name, false).await?;
    let chosen = status.topics.iter().filter(|topic| pattern.selects(&topic.name));
    let chosen = chosen.flat_map(|it| (0..it.partitions as i32).map(|index| (&*it.name, index)));
    let chosen = Vec::from_iter(chosen);
    anyhow::ensure!(
        topics.is_none() || !chosen.is_empty(),
        "the pattern matches no mirrored topic"
    );

    let checks = stream::iter(&chosen).map(|&(topic, index)| async move {
        (topic, index, admin.check_mirrored(name, topic, index).await)
    });
    let mut checks = checks.buffered(CONCURRENT_PARTITIONS);
    let problems = if topics.is_none() { status.problems.clone() } else { Vec::new() };
    let mut report = Report { partitions: Vec::new(), problems };
    let mut screen = Progress::new();
    while let Some((topic, partition, outcome)) = checks.next().await {
        let checked = outcome.unwrap_or_else(|error| CheckedPartition {
            topic: topic.to_owned(),
            partition,
            difference: Some(format!("it cannot be compared: {error}")),
            ..CheckedPartition::default()
        });
        let subject = format!("{topic}-{partition}");
        report.problems.extend(checked.difference.iter().map(|it| Remark::new(&subject, it)));
        report.partitions.push(checked);
        screen.show(format_args!("{} of {} partitions", report.partitions.len(), chosen.len()));
    }
    drop(screen);
    output.show(&report, |text| describe(&report, text))?;
    Ok(if report.problems.is_empty() { ExitCode::SUCCESS } else { HAS_PROBLEMS.into() })
}

fn describe(report: &Report, text: &mut Text) {
    let topics = report.partitions.chunk_by(|one, next| one.topic == next.topic);
    let rows = topics.map(|partitions| {
        let sum =
            |of: fn(&CheckedPartition) -> u64| partitions.iter().map(of).sum::<u64>().to_string();
        [
            partitions[0].topic.clone(),
            sum(|it| it.matching),
            sum(|it| it.compacted),
            sum(|it| it.lag),
            sum(|it| it.difference.is_some().into()),
        ]
    });
    text.table(["TOPIC", "MATCHING", "COMPACTED ON ONE SIDE", "LAG", "DIFFERING PARTITIONS"], rows);
    describe_remarks("Problems:", &report.problems, text);
    if report.problems.is_empty() {
        text.line("");
        let partitions = count(report.partitions.len(), "partition");
        text.line(format_args!("No copied record differs from the source's, in {partitions}."));
    }
}
