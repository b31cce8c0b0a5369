//! Turns what the brokers report of groups, transactions and traffic into problems, each with the
//! command that mends it.

use std::collections::{BTreeMap, BTreeSet};

use super::problems::{Problem, Severity, command, problem};
use super::status::Evidence;
use super::{Admin, OpenTransactions};
use crate::base::text::{age, count, size};
use crate::protocol::activity::{Backlog, GroupSymptom, LoggedTransaction, Rebalancing, Symptom};

/// At most this many problems of one kind are reported. The last says how many more there are.
const MAX_OF_A_KIND: usize = 5;
/// A partition is hot if it takes this many times the average of its topic's others.
const HOT_FACTOR: u64 = 5;
const MIN_HOT_BYTES_PER_SECOND: u64 = 2 << 20;
/// A transaction that a coordinator knows is reported after this many times `status.patience.ms`.
/// By default, that is the longest timeout that a producer may have.
const PATIENCES_FOR_A_TRANSACTION: u64 = 3;

impl Admin {
    pub(super) async fn symptom_problems(&self, evidence: &Evidence) -> Vec<Problem> {
        let replies = || evidence.symptoms.iter().map(|(_, reply)| reply);
        let mut problems = Vec::new();
        let mut stalled = 0;
        // The producers whose old transactions hold a group up. They are the cause, and not its members.
        let mut awaited = BTreeSet::new();
        for GroupSymptom { group, symptom } in replies().flat_map(|reply| &reply.groups) {
            let found = match symptom {
                Some(Symptom::Rebalancing(rebalancing)) => keeps_rebalancing(group, rebalancing),
                Some(Symptom::NearRetention(backlog)) => near_retention(group, backlog),
                Some(Symptom::Stalled(backlog)) => {
                    let mut old = replies().flat_map(|reply| &reply.transactions.logged);
                    if let Some(cause) = old.find(|it| holds_up(it, backlog)) {
                        awaited.insert(cause.producer_id);
                        continue;
                    }
                    stalled += 1;
                    self.stalled(group, backlog, stalled <= MAX_OF_A_KIND).await
                }
                None => continue,
            };
            problems.push(found.on_page("group", group));
        }
        if let Ok(open) = self.confirm_hanging(&evidence.symptoms).await {
            let patience_ms = replies().map(|reply| reply.patience_ms).max().unwrap_or_default();
            problems.extend(transaction_problems(&open, patience_ms, &awaited));
        }
        problems.extend(hot_partitions(evidence));
        first_of_each_kind(problems)
    }

    async fn stalled(&self, group: &str, backlog: &Backlog, finds_member: bool) -> Problem {
        let Backlog { topic, partition, offset, records, age_ms, .. } = backlog;
        let described =
            if finds_member { self.ask_for_group(group).await.ok().flatten() } else { None };
        let mut members = described.into_iter().flat_map(|(_, group)| group.members);
        let member =
            members.find(|it| it.assignment.get(topic).is_some_and(|own| own.contains(partition)));
        let reader = member
            .as_ref()
            .map(|it| format!(" Client {:.100} on {} has that partition.", it.client_id, it.host));
        let summary = format!(
            "Group {group} has stood at offset {offset} of {topic}-{partition} for {}, with {} waiting{}.{}",
            age(*age_ms),
            count(*records, "record"),
            elsewhere(backlog),
            reader.unwrap_or_default()
        );
        let advice = "Restart that consumer, or evict it so that another takes over. If the record itself is the \
                      trouble, stop the group and skip it with `klamm group reset`.";
        let mend = match &member {
            Some(member) => command("group evict", &[("member", &member.id)], Some(group)),
            None => command("group describe", &[], Some(group)),
        };
        problem(Severity::Warning, "consumer-stalled", summary, advice).mended_by(mend)
    }
}

fn holds_up(open: &LoggedTransaction, backlog: &Backlog) -> bool {
    (&open.topic, open.partition) == (&backlog.topic, backlog.partition)
        && backlog.offset <= open.start_offset
}

fn elsewhere(backlog: &Backlog) -> String {
    match backlog.others {
        0 => String::new(),
        others => format!(", and likewise in {}", count(others, "more partition")),
    }
}

fn keeps_rebalancing(group: &str, &Rebalancing { count, within_ms }: &Rebalancing) -> Problem {
    let summary = format!("Group {group} has rebalanced {count} times in {}.", age(within_ms));
    let advice = "Find the member whose id keeps changing. It crashes, or takes longer than its \
                  max.poll.interval.ms for a poll. Mend that, or stop it.";
    problem(Severity::Warning, "group-rebalancing", summary, advice).mended_by(command(
        "group describe",
        &[],
        Some(group),
    ))
}

fn near_retention(group: &str, backlog: &Backlog) -> Problem {
    let Backlog { topic, partition, records, age_ms, longer_retention, .. } = backlog;
    let summary = format!(
        "Retention is about to overtake group {group}, which is {} and {} behind in {topic}-{partition}{}.",
        count(*records, "record"),
        age(*age_ms),
        elsewhere(backlog)
    );
    let advice = "Keep the records for longer, until the group has caught up. If nobody needs the group, delete it.";
    let mend = command("topic alter", &[("config", longer_retention)], Some(topic));
    problem(Severity::Warning, "lag-near-retention", summary, advice).mended_by(mend)
}

fn transaction_problems(
    open: &OpenTransactions,
    patience_ms: u64,
    awaited: &BTreeSet<i64>,
) -> impl Iterator<Item = Problem> {
    let hanging = open.hanging.iter().map(|it| {
        let (topic, partition, start) = (&it.topic, it.partition.to_string(), it.start_offset.to_string());
        let summary = format!(
            "A transaction of producer {} has hung at offset {start} of {topic}-{partition} for {}.",
            it.producer_id,
            age(it.age_ms)
        );
        let advice = "No coordinator knows it, so it will never end, and consumers with read_committed cannot pass it. Abort it.";
        let flags = [("topic", topic.as_str()), ("partition", &partition), ("start-offset", &start)];
        problem(Severity::Critical, "transaction-hanging", summary, advice).mended_by(command("transaction abort", &flags, None))
    });
    let old = open.coordinated.iter().filter(move |it| {
        it.age_ms >= patience_ms * PATIENCES_FOR_A_TRANSACTION || awaited.contains(&it.producer_id)
    });
    let old = old.map(|it| {
        let name = it.id.as_ref().map_or(format!("producer {}", it.producer_id), |id| format!("{id:.200}"));
        let summary = format!("The transaction of {name} has been {} for {}.", it.state, age(it.age_ms));
        let (advice, mend) = match it.id.as_ref().filter(|_| it.state == "Ongoing") {
            Some(id) => (
                "Consumers with read_committed wait for it. If its producer is gone, abort it.",
                command("transaction abort", &[], Some(id)),
            ),
            None => (
                "Consumers with read_committed wait for it. Check that each of its partitions takes writes.",
                command("transaction list", &[], None),
            ),
        };
        problem(Severity::Warning, "transaction-open", summary, advice).mended_by(mend)
    });
    hanging.chain(old).map(|found| found.on_page("transactions", ""))
}

fn hot_partitions(evidence: &Evidence) -> Vec<Problem> {
    let mut by_topic: BTreeMap<&str, Vec<(u64, i32)>> = BTreeMap::new();
    for it in evidence.symptoms.iter().flat_map(|(_, reply)| &reply.partitions) {
        by_topic.entry(&it.topic).or_default().push((it.produced_bytes_per_second, it.partition));
    }
    let hot = evidence.topics.iter().filter(|topic| !topic.internal).filter_map(|topic| {
        let rates = by_topic.get(topic.name.as_str())?;
        let &(rate, index) = rates.iter().max()?;
        let total: u64 = rates.iter().map(|&(rate, _)| rate).sum();
        let average = (total - rate).checked_div(topic.partitions.len() as u64 - 1)?;
        if rate < MIN_HOT_BYTES_PER_SECOND.max(average * HOT_FACTOR) {
            return None;
        }
        let name = &topic.name;
        let summary = format!("Partition {name}-{index} takes {}/s, and the topic's others {}/s on average.", size(rate), size(average));
        let advice = "One key, or a producer that always names this partition, sends most records. Find that \
                      client, and spread its keys or give it a quota.";
        let found = problem(Severity::Warning, "partition-hot", summary, advice);
        Some(found.mended_by(command("top", &[("topic", name)], None)).on_page("clients", name))
    });
    hot.collect()
}

fn first_of_each_kind(problems: Vec<Problem>) -> Vec<Problem> {
    let mut by_kind: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for found in problems {
        by_kind.entry(found.kind).or_default().push(found);
    }
    for of_kind in by_kind.values_mut().filter(|it| it.len() > MAX_OF_A_KIND) {
        let more = of_kind.split_off(MAX_OF_A_KIND).len();
        of_kind[MAX_OF_A_KIND - 1].summary += &format!(" The same goes for {more} more.");
    }
    by_kind.into_values().flatten().collect()
}
