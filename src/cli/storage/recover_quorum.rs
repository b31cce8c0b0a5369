//! `klamm storage recover-quorum`: makes a stopped controller the only voter, after a majority is
//! lost.

use std::collections::BTreeSet;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, ensure};

use super::say;
use crate::base::types::BrokerId;
use crate::cli::output::{count, list};
use crate::cli::serve::Settings;
use crate::cli::terminal::Confirmation;
use crate::cluster::quorum::{self, recovery::Survivor};
use crate::config::Config;
use crate::storage::LockedDirectory;
use crate::storage::store::{Disk, LocalDisk, StoreOptions};

const CONNECT_WITHIN: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    #[command(flatten)]
    settings: Settings,
    /// Brokers that are no voters, and are lost too. No partition waits for a lost broker.
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    lost_brokers: Vec<i32>,
    /// Other voters whose records have survived. Their partitions wait for them.
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    surviving_brokers: Vec<i32>,
    #[command(flatten)]
    consent: Confirmation,
}

pub(super) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let config = arguments.settings.load()?;
    let locked_dirs = LockedDirectory::take_used(&config)?;
    let home = locked_dirs.iter().find(|locked| locked.holds_metadata());
    let path = home.context("this node is no controller, and has no metadata")?.path.join("raft");
    check_other_voters_are_down(&config)?;

    let failed = || format!("cannot recover the metadata in {}", path.display());
    let options = StoreOptions {
        families: quorum::FAMILIES,
        create: false,
        accept_loss: config.accept_loss,
        has_wal: true,
    };
    let store = LocalDisk.open_store(&path, options).with_context(failed)?;
    let survivor = Survivor::read(&*store, config.node_id).with_context(failed)?;
    let lost = lost_brokers(arguments, &survivor, config.node_id)?;
    describe(&survivor, &lost).into_iter().try_for_each(say)?;
    arguments.consent.ask(|text| {
        text.line(format_args!(
            "Node {} becomes the only voter. Records and changes of the metadata that only the \
             lost nodes had are given up.",
            config.node_id
        ))
    })?;

    let kept_as = LocalDisk.unused_name(&path.with_extension("before-recovery"));
    store.copy_to(&kept_as).with_context(failed)?;
    survivor.form_quorum(&*store, rand::random(), &lost).with_context(failed)?;
    say(format!(
        "Node {} is the only voter now, and its old metadata is in {}. Start it and the surviving \
         brokers. Then start a node with empty data directories in place of each lost one.",
        config.node_id,
        kept_as.display()
    ))?;
    Ok(())
}

fn check_other_voters_are_down(config: &Config) -> anyhow::Result<()> {
    for seed in
        config.cluster.bootstrap_controllers.iter().filter(|seed| seed.node != Some(config.node_id))
    {
        // A lost machine's name may not resolve any more.
        let sockets = seed.address.to_string().to_socket_addrs();
        let mut sockets = sockets.into_iter().flatten();
        ensure!(
            sockets.all(|socket| TcpStream::connect_timeout(&socket, CONNECT_WITHIN).is_err()),
            "the controller at {} is running. A majority of the voters needs no recovery; \
             otherwise stop every node first",
            seed.address
        );
    }
    Ok(())
}

fn lost_brokers(
    arguments: &Arguments,
    survivor: &Survivor,
    own: BrokerId,
) -> anyhow::Result<BTreeSet<BrokerId>> {
    let ids = |list: &[i32]| BTreeSet::from_iter(list.iter().copied().map(BrokerId));
    let lost = ids(&arguments.lost_brokers);
    let mut surviving = ids(&arguments.surviving_brokers);
    let brokers = &survivor.image.brokers;
    for id in lost.union(&surviving) {
        ensure!(brokers.contains_key(id), "the metadata has no broker {id}");
    }
    surviving.insert(own);
    ensure!(lost.is_disjoint(&surviving), "a broker cannot be both lost and surviving");
    let lost_voters = survivor.other_voters.difference(&surviving);
    Ok(lost_voters.filter(|id| brokers.contains_key(id)).chain(&lost).copied().collect())
}

fn describe(survivor: &Survivor, lost: &BTreeSet<BrokerId>) -> Vec<String> {
    let Survivor { image, last_term, last_index, other_voters, .. } = survivor;
    let mut lines = vec![
        format!(
            "The metadata has {}, and ends at term {last_term}, index {last_index}.",
            count(image.topics.len(), "topic")
        ),
        format!("Voters to remove: {}", list(other_voters)),
        format!("Lost brokers: {}", list(lost)),
        format!(
            "Surviving brokers: {}",
            list(image.brokers.keys().filter(|id| !lost.contains(id)))
        ),
    ];
    for topic in image.topics.values() {
        let states = topic.partitions.iter();
        let gone = states.filter(|state| state.replicas.iter().all(|id| lost.contains(id))).count();
        if gone > 0 {
            let partitions = count(gone, "partition");
            lines.push(format!("  topic {}: no replica of {partitions} survives", topic.name));
        }
    }
    lines
}
