//! `klamm balance`.

use std::time::Duration;

use anyhow::ensure;
use tokio::time::sleep;

use super::connect::Options;
use super::output::{Text, count, list, optional};
use super::terminal::Progress;
use crate::admin::{Admin, Balance, ReplicaMove};

const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
const MOST_SHOWN: usize = 20;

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

/// Shows what `progress` says of each report, until it says nothing. Returns that report.
pub(super) async fn follow(
    admin: &Admin,
    progress: impl Fn(&Balance) -> anyhow::Result<Option<String>>,
) -> anyhow::Result<Balance> {
    let mut screen = Progress::new();
    loop {
        let balance = admin.balance().await?;
        let Some(line) = progress(&balance)? else { return Ok(balance) };
        screen.show(line);
        sleep(BETWEEN_LOOKS).await;
    }
}

fn work_left(balance: &Balance) -> anyhow::Result<Option<String>> {
    let (moving, planned) = (balance.moving.len(), balance.planned_count);
    let drains = balance.planned.iter().any(|it| it.reason.as_deref() == Some("drain"));
    ensure!(
        !balance.is_switched_off() || moving > 0 || drains || planned == 0,
        "{} would be made, but balancer.enable is false",
        count(planned, "move")
    );
    let pause = balance.pause.as_ref().map_or(String::new(), |why| format!("; waiting: {why}"));
    Ok((moving > 0 || planned > 0).then(|| format!("{moving} moving, {planned} planned{pause}")))
}

fn describe(balance: &Balance, text: &mut Text) {
    let rows = balance.brokers.iter().map(|it| {
        let change = |now: u32, then: u32| match now == then {
            true => now.to_string(),
            false => format!("{now} -> {then}"),
        };
        [
            it.id.to_string(),
            optional(it.rack.as_ref()),
            format!("{}{}", it.state, if it.draining { ", draining" } else { "" }),
            change(it.replicas, it.planned_replicas),
            change(it.leaders, it.planned_leaders),
        ]
    });
    text.table(["BROKER", "RACK", "STATE", "REPLICAS", "LEADERS"], rows);
    tabulate("Moving", &balance.moving, balance.moving.len(), text);
    tabulate("Planned", &balance.planned, balance.planned_count as usize, text);
    text.line("");
    match &balance.pause {
        _ if balance.planned_count == 0 && balance.moving.is_empty() => {
            text.line("Nothing is left to move.");
        }
        Some(why) => text.line(format_args!("Levelling waits, because {why}.")),
        None => text.line("The balancer is at work."),
    }
}

fn tabulate(title: &str, transfers: &[ReplicaMove], total: usize, text: &mut Text) {
    if total == 0 {
        return;
    }
    let cut = if total > MOST_SHOWN { ", of which --json lists more" } else { "" };
    text.line("");
    text.line(format_args!("{title}: {}{cut}", count(total, "partition")));
    let rows = transfers.iter().take(MOST_SHOWN).map(|it| {
        let reason = optional(it.reason.as_ref());
        [it.topic.clone(), it.partition.to_string(), list(&it.from), list(&it.to), reason]
    });
    text.table(["TOPIC", "PARTITION", "FROM", "TO", "REASON"], rows);
}
