//! `klamm group describe`: a group's partitions and members, in the columns that suit its kind.

use crate::admin::{Admin, Group, GroupSummary, Queue};
use crate::cli::output::{Output, Text, UNKNOWN, age, count, list, optional};

pub(super) async fn describe(admin: &Admin, output: Output, id: &str) -> anyhow::Result<()> {
    let group = admin.describe_group(id).await?;
    output.show(&group, |text| {
        let GroupSummary { state, protocol, .. } = &group.summary;
        let is_queue = group.summary.is_share_group();
        let coordinator = group.coordinator;
        let backlog = if is_queue { "depth" } else { "lag" };
        let lag = total_lag(&group.summary);
        text.line(format_args!(
            "Group {id}: {state}, {protocol} protocol, coordinator {coordinator}, {backlog} {lag}"
        ));
        text.line("");
        if is_queue {
            show_queue(&group, text)
        } else {
            show_offsets(&group, text)
        }
        show_warnings(&group, text);
        if !group.members.is_empty() {
            text.line("");
            if protocol == "streams" {
                show_tasks(&group, text)
            } else {
                show_members(&group, text)
            }
        }
    })
}

pub(super) fn total_lag(group: &GroupSummary) -> String {
    if group.lag_unknown { UNKNOWN.to_owned() } else { optional(group.lag) }
}

fn measured(lag: Option<i64>) -> String {
    lag.map_or(UNKNOWN.to_owned(), |lag| lag.to_string())
}

fn show_offsets(group: &Group, text: &mut Text) {
    let rows = group.partitions.iter().map(|it| {
        let [committed, end] = [it.committed, it.end_offset].map(optional);
        let [host, client, member] =
            [&it.host, &it.client_id, &it.member].map(|it| optional(it.as_ref()));
        let behind = optional(it.lag_ms.map(age));
        [
            it.topic.clone(),
            it.partition.to_string(),
            committed,
            end,
            measured(it.lag),
            behind,
            host,
            client,
            member,
        ]
    });
    text.table(
        ["TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "BEHIND", "HOST", "CLIENT", "MEMBER"],
        rows,
    );
}

fn show_queue(group: &Group, text: &mut Text) {
    let rows = group.partitions.iter().map(|it| {
        let number = |pick: fn(Queue) -> u64| optional(it.queue.map(pick));
        let oldest = it.queue.filter(|_| it.lag != Some(0));
        [
            it.topic.clone(),
            it.partition.to_string(),
            optional(it.committed),
            optional(it.end_offset),
            measured(it.lag),
            optional(oldest.map(|it| it.oldest_age_ms.map_or(UNKNOWN.to_owned(), age))),
            number(|it| it.in_flight),
            number(|it| it.waiting),
            number(|it| it.redeliveries),
            number(|it| it.dead_letters),
        ]
    });
    let titles = [
        "TOPIC",
        "PARTITION",
        "START",
        "END",
        "DEPTH",
        "OLDEST",
        "IN-FLIGHT",
        "WAITING",
        "REDELIVERIES",
        "DEAD-LETTERS",
    ];
    text.table(titles, rows);
}

fn show_warnings(group: &Group, text: &mut Text) {
    let position = if group.summary.is_share_group() { "start offset" } else { "commit" };
    for it in &group.partitions {
        let partition = format_args!("{}-{}", it.topic, it.partition);
        if let Some(missed @ 1..) = it.missed {
            text.line(format_args!(
                "{partition}: deletion has passed the {position} by {}, so records may have been missed.",
                count(missed, "offset")
            ));
        }
        if let Some(Queue { pending_dead_letters: pending @ 1.., .. }) = it.queue {
            text.line(format_args!(
                "{partition}: {} yet to be written. If that lasts, the leader's log says why.",
                count(pending, "dead letter")
            ));
        }
    }
}

fn show_members(group: &Group, text: &mut Text) {
    let rows = group.members.iter().map(|it| {
        let partitions: usize = it.assignment.values().map(Vec::len).sum();
        [it.id.clone(), it.client_id.clone(), it.host.clone(), partitions.to_string()]
    });
    text.table(["MEMBER", "CLIENT", "HOST", "PARTITIONS"], rows);
}

fn show_tasks(group: &Group, text: &mut Text) {
    let rows = group.members.iter().filter_map(|it| {
        let tasks = it.tasks.as_ref()?;
        let [active, standby, warmup] = [&tasks.active, &tasks.standby, &tasks.warmup].map(list);
        Some([it.id.clone(), it.client_id.clone(), it.host.clone(), active, standby, warmup])
    });
    text.table(["MEMBER", "CLIENT", "HOST", "ACTIVE", "STANDBY", "WARMUP"], rows);
}
