//! Deletes the damaged copies that were set aside, once this broker has copied all of them anew.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::base::env::Env;
use crate::base::types::BrokerId;
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::Image;
use crate::storage::{LogDir, SetAside};

/// A check reads the entries of every log that was copied.
const CHECK_AGAIN_AFTER: Duration = Duration::from_secs(600);

/// Call this only once the image shows this broker's registration, which takes the broker out of
/// every ISR. An older image could show it as in sync already.
pub(super) async fn delete_when_replaced(
    env: Env,
    copy: Arc<SetAside>,
    dirs: Vec<Arc<LogDir>>,
    controller_client: Arc<ControllerClient>,
    own: BrokerId,
) -> anyhow::Result<()> {
    let path = copy.path().display().to_string();
    tracing::info!(path, "a damaged copy is kept until this broker is in sync again");
    let is_in_sync = |image: &Arc<Image>| {
        let mut states = image.partitions().map(|(_, state)| state);
        states.all(|state| state.isr.contains(&own) || !state.replicas.contains(&own))
    };
    let mut reported = BTreeSet::new();
    loop {
        let image = controller_client.watch_image().wait_for(is_in_sync).await?.clone();
        let mut replicated = Vec::new();
        for log in dirs.iter().flat_map(LogDir::logs).filter(|log| log.generation().is_some()) {
            if let Some(state) = image.partition(log.partition()) {
                replicated.push((log, state.replicas.len() > 1));
            }
        }
        let copy = copy.clone();
        let seen = image.clone();
        let exists = move |id| seen.partition(id).is_some();
        match env.blocking(move || copy.delete_if_replaced(&replicated, exists)).await {
            Ok(None) => {
                tracing::info!(path, "the damaged copy is replaced, and has been deleted");
                return Ok(());
            }
            Ok(Some(id)) => {
                tracing::warn!(
                    path,
                    topic = image.topic_name(id.topic),
                    partition = id.index,
                    "a damaged copy is kept, since it may hold records that no replica has; read them with `klamm storage dump`, then delete it"
                );
                // A sole replica's loss was marked when it came back as the leader. Of a partition
                // that has moved away, nothing is known to be missing.
                let is_replicated = image
                    .partition(id)
                    .is_some_and(|it| it.replicas.len() > 1 && it.replicas.contains(&own));
                if is_replicated && reported.insert(id) {
                    controller_client.report_losses([id]);
                }
            }
            Err(error) => {
                tracing::warn!(path, %error, "a damaged copy is kept, since it cannot be compared with its replacement")
            }
        }
        sleep(CHECK_AGAIN_AFTER).await;
    }
}
