//! What a transactional producer does in a random run.

use tokio::time::sleep;

use super::Transactor;
use crate::coordinator::txn::TransactionVersion;
use crate::protocol::batch::TransactionResult;
use crate::testing::sim::client::Placement;

impl Transactor {
    /// Runs until the load ends. Its last transaction may be left for the timeout.
    pub(in crate::testing::sim) async fn run(mut self, mut partitions: Vec<Placement>) {
        let mut goes_on = false;
        while self.session(&mut partitions, goes_on).await.is_none() {
            goes_on = !goes_on && self.client.dice.one_in(2);
            if !self.client.rest().await {
                return;
            }
        }
    }

    async fn session(&mut self, partitions: &mut [Placement], goes_on: bool) -> Option<()> {
        let client = self.client.clone();
        self.init(goes_on).await?;
        client.fetch_stable_offset(self.id, &partitions[0].topic, false).await;
        loop {
            for _ in 0..client.dice.roll(1..=3) {
                self.begin();
                let is_whole = self.fill(partitions).await.is_some();
                if client.dice.one_in(15) {
                    return None;
                }
                let commits = is_whole && !client.dice.one_in(3);
                self.end(if commits {
                    TransactionResult::Commit
                } else {
                    TransactionResult::Abort
                })
                .await?;
                // A failed write leaves a gap in the sequence numbers. And under the first
                // protocol, only a new epoch keeps a stray request out of the next transaction.
                if self.protocol == TransactionVersion::V1 && (self.has_strays || !is_whole) {
                    self.init(true).await?;
                }
            }
            if !client.rest().await {
                return Some(());
            }
        }
    }

    async fn fill(&mut self, partitions: &mut [Placement]) -> Option<()> {
        let dice = self.client.dice.clone();
        for _ in 0..dice.roll(1..=3) {
            let partition = &mut partitions[dice.roll(0..partitions.len())];
            self.add(partition).await?;
            self.write(partition, dice.roll(1..=3)).await?;
            if dice.one_in(8) {
                sleep(dice.millis(0..1500)).await;
            }
        }
        if !dice.one_in(3) {
            self.stage_offset(&partitions[0].topic).await?;
        }
        Some(())
    }
}
