//! `klamm balance`: shows the balancer's report, or follows it until nothing is left to move.

use std::time::Duration;

use anyhow::bail;
use tokio::time::sleep;

use super::connect::Options;
use super::output::{Text, count, list, optional, size};
use super::terminal::Progress;
use crate::admin::{Admin, Balance, ReplicaMove};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const MAX_MOVES_SHOWN: usize = 20;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Show progress until nothing is left to move
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    options: Options,
}

pub(super) fn run(Arguments { wait, options }: Arguments) -> anyhow::Result<()> {
    options.run(async |admin, output| {
        let balance = if wait { follow(admin, work_left).await? } else { admin.balance().await? };
        output.show(&balance, |text| describe(&balance, text))
    })
}

/// Polls the balancer's report, and shows the line that `progress` makes of it. Returns the first
/// report for which `progress` gives `None`.
pub(super) async fn follow(
    admin: &Admin,
    progress: impl Fn(&Balance) -> anyhow::Result<Option<String>>,
) -> anyhow::Result<Balance> {
    let mut screen = Progress::new();
    loop {
        let balance = admin.balance().await?;
        let Some(line) = progress(&balance)? else { return Ok(balance) };
        screen.show(line);
        sleep(POLL_INTERVAL).await;
    }
}

fn work_left(balance: &Balance) -> anyhow::Result<Option<String>> {
    let moving = balance.moving.len();
    let planned = balance.planned_count;
    // A disabled balancer still drains brokers. Any other planned move would be awaited forever.
    let has_drain = balance.planned.iter().any(|it| it.is_drain);
    if balance.is_disabled && planned > 0 && moving == 0 && !has_drain {
        bail!("{} would be made, but balancer.enable is false", count(planned, "move"));
    }
    let pause = balance.pause.as_ref().map_or(String::new(), |why| format!("; waiting: {why}"));
    Ok((moving > 0 || planned > 0).then(|| format!("{moving} moving, {planned} planned{pause}")))
}

fn describe(balance: &Balance, text: &mut Text) {
    let rows = balance.brokers.iter().map(|it| {
        let change = |now: u32, planned: u32| {
            if now == planned { now.to_string() } else { format!("{now} -> {planned}") }
        };
        [
            it.id.to_string(),
            optional(it.rack.as_ref()),
            format!("{}{}", it.state, if it.draining { ", draining" } else { "" }),
            change(it.replicas, it.planned_replicas),
            change(it.leaders, it.planned_leaders),
            size(it.bytes),
            size(it.bytes_per_second) + "/s",
        ]
    });
    text.table(["BROKER", "RACK", "STATE", "REPLICAS", "LEADERS", "SIZE", "TRAFFIC"], rows);
    tabulate("Moving", &balance.moving, balance.moving.len(), text);
    tabulate("Planned", &balance.planned, balance.planned_count as usize, text);
    text.line("");
    if balance.planned_count == 0 && balance.moving.is_empty() {
        text.line("Nothing is left to move.");
    } else if let Some(why) = &balance.pause {
        text.line(format_args!("Levelling waits, because {why}."));
    } else {
        text.line("The balancer is at work.");
    }
}

pub(super) fn tabulate(title: &str, moves: &[ReplicaMove], total: usize, text: &mut Text) {
    if total == 0 {
        return;
    }
    let cut = if total > MAX_MOVES_SHOWN { ", of which --json lists more" } else { "" };
    text.line("");
    text.line(format_args!("{title}: {}{cut}", count(total, "partition")));
    let rows = moves.iter().take(MAX_MOVES_SHOWN).map(|it| {
        let reason = optional(it.reason.as_ref());
        [it.topic.clone(), it.partition.to_string(), list(&it.from), list(&it.to), reason]
    });
    text.table(["TOPIC", "PARTITION", "FROM", "TO", "REASON"], rows);
}
