//! Collects statistics from this broker's coordinators, and writes the totals.

use std::collections::BTreeMap;

use super::BrokerSources;
use super::page::{Labels, Page, gauge};
use crate::coordinator::group;
use crate::coordinator::share::{ShareKey, Summary};
use crate::coordinator::txn::{self, Transactions};

const GROUP_STATES: [&str; 7] = [
    "Empty",
    "Stable",
    "PreparingRebalance",
    "CompletingRebalance",
    "Assigning",
    "Reconciling",
    "NotReady",
];

pub(super) struct CoordinatorStatistics {
    pub(super) groups: Vec<group::GroupStatistics>,
    pub(super) queues: Vec<(ShareKey, Summary)>,
    transactions: Vec<OpenTransactions>,
    unanswered: usize,
}

#[derive(Default)]
struct OpenTransactions {
    ids: usize,
    open: usize,
    oldest_ms: i64,
}

pub(super) async fn collect(broker: &BrokerSources, max_groups: usize) -> CoordinatorStatistics {
    let (groups, transactions, queues) = tokio::join!(
        broker.groups.look_at_all(move |groups, step| groups.statistics(&step.image, max_groups)),
        broker.transactions.look_at_all(count_open),
        broker.share_states.look_at_all(|states, _| {
            Vec::from_iter(states.summaries().map(|(key, summary)| (key.clone(), summary)))
        }),
    );
    CoordinatorStatistics {
        unanswered: groups.iter().filter(|it| it.is_none()).count()
            + transactions.iter().filter(|it| it.is_none()).count()
            + queues.iter().filter(|it| it.is_none()).count(),
        queues: queues.into_iter().flatten().flatten().collect(),
        groups: groups.into_iter().flatten().collect(),
        transactions: transactions.into_iter().flatten().collect(),
    }
}

fn count_open(transactions: &Transactions, step: &txn::Step) -> OpenTransactions {
    let mut count = OpenTransactions::default();
    for (_, transaction) in transactions.all() {
        count.ids += 1;
        if transaction.is_open() {
            let age = transaction.started.map_or(0, |at| step.wall_clock.0.saturating_sub(at.0));
            count.open += 1;
            count.oldest_ms = count.oldest_ms.max(age);
        }
    }
    count
}

impl CoordinatorStatistics {
    pub(super) fn write(&self, page: &mut Page) {
        let mut states = BTreeMap::from(GROUP_STATES.map(|state| (state, 0)));
        for (state, count) in self.groups.iter().flat_map(|statistics| &statistics.states) {
            *states.entry(state).or_default() += count;
        }
        page.family(
            gauge("klamm_groups", "Groups that this broker coordinates."),
            states.into_iter().map(|(state, count)| (Labels::of("state", state), count as f64)),
        );
        let all = || self.transactions.iter();
        page.one(
            gauge("klamm_transactional_ids", "Transactional ids that this broker coordinates."),
            all().map(|it| it.ids).sum::<usize>() as f64,
        );
        page.one(
            gauge("klamm_transactions_open", "Transactions that have begun and are not complete."),
            all().map(|it| it.open).sum::<usize>() as f64,
        );
        page.one(
            gauge(
                "klamm_transactions_oldest_age_seconds",
                "The age of the oldest open transaction, or 0.",
            ),
            all().map(|it| it.oldest_ms).max().unwrap_or(0) as f64 / 1000.0,
        );
        page.one(
            gauge(
                "klamm_scrape_unanswered_coordinators",
                "Partitions of the internal topics whose groups or transactions this scrape lacks.",
            ),
            self.unanswered as f64,
        );
    }
}
