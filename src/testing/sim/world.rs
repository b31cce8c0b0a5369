//! One run: its runtime and clock, its network, its chance and its history.

use std::sync::Arc;

use tokio::runtime::{Builder, RngSeed};

use super::history::{Entry, History};
use crate::base::env::fake::{Dice, Network};
use crate::base::env::{Rule, SWITCHED_OFF};

#[derive(Clone)]
pub(super) struct World {
    pub(super) dice: Dice,
    pub(super) network: Arc<Network>,
    pub(super) history: History,
}

/// Runs `script` on the calling thread. The clock jumps ahead whenever every task waits.
pub(super) fn run(seed: u64, without: &[Rule], script: impl AsyncFnOnce(World)) -> Vec<Entry> {
    let runtime = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .rng_seed(RngSeed::from_bytes(&seed.to_be_bytes()))
        .build()
        .unwrap();
    SWITCHED_OFF.set(without.to_vec());
    let entries = runtime.block_on(async {
        let (dice, history) = (Dice::new(seed), History::new());
        script(World { network: Network::new(dice.clone()), dice, history: history.clone() }).await;
        history.take()
    });
    SWITCHED_OFF.take();
    entries
}
