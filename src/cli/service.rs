//! Keeps a node that runs as a service from storing its data where a stop or a reboot deletes it.
//!
//! Kafka's sample files put `log.dirs` under `/tmp`, and Kafka's container images mount their
//! volume at other paths than klamm's image does. Settings copied from those would lose data here.
//! A node that is started by hand may store its data anywhere.

use std::env;
use std::path::{self, Path, PathBuf};

use anyhow::bail;
use rustix::fs::{AtFlags, CWD, StatxFlags, statfs, statx};

/// systemd sets this from the unit's `StateDirectory`, and klamm's image sets it to its volume.
pub(super) const STATE_DIRECTORY: &str = "STATE_DIRECTORY";
/// klamm's container image sets this variable.
const CONTAINER: &str = "container";

/// systemd gives the unit private copies of these, and deletes them at each stop. In a container,
/// they are deleted with the container.
const TEMPORARY_DIRS: [&str; 2] = ["/tmp", "/var/tmp"];
/// Where the images of Apache, Confluent and Bitnami have users mount a volume.
const KAFKA_VOLUMES: [&str; 7] = [
    "/var/lib/kafka/data",
    "/var/lib/kafka",
    "/bitnami/kafka/data",
    "/bitnami/kafka",
    "/bitnami",
    "/tmp/kafka-logs",
    "/tmp/kraft-combined-logs",
];

/// Fails if this node runs as a service or in a container, and `log_dirs` would not outlast it.
pub(super) fn check_data_will_last(log_dirs: &[PathBuf]) -> anyhow::Result<()> {
    let state_dir = PathBuf::from(env::var_os(STATE_DIRECTORY).unwrap_or_default());
    // Only klamm's own unit and image count. A node that another service has started, such as a CI
    // runner, inherits the state directory of that service.
    if !state_dir.ends_with("klamm") {
        return Ok(());
    }
    let is_container = env::var_os(CONTAINER).is_some();
    let real_dirs = log_dirs.iter().map(|dir| nearest_existing(dir));
    let real_dirs = real_dirs.collect::<anyhow::Result<Vec<_>>>()?;
    for (dir, real_dir) in log_dirs.iter().zip(&real_dirs) {
        if !real_dir.starts_with(&state_dir)
            && let Some(reason) = why_temporary(real_dir, is_container)
        {
            bail!(
                "log.dirs has {}, which is {reason}, so its records would be lost; set log.dirs={}",
                dir.display(),
                state_dir.display(),
            );
        }
    }
    if is_container {
        let mut volumes = KAFKA_VOLUMES.iter().map(Path::new).filter(|it| is_mount_point(it));
        let holds_data =
            |volume: &Path| real_dirs.iter().any(|real_dir| real_dir.starts_with(volume));
        if !volumes.clone().any(holds_data)
            && let Some(unused) = volumes.next()
        {
            bail!(
                "a volume is mounted at {0}, where Kafka keeps its data, but log.dirs is elsewhere; mount it at {1} instead, or set KLAMM_LOG_DIRS={0}",
                unused.display(),
                state_dir.display(),
            );
        }
    }
    Ok(())
}

/// The directory itself, or the one in which it would be made, without symbolic links.
fn nearest_existing(dir: &Path) -> anyhow::Result<PathBuf> {
    let dir = path::absolute(dir)?;
    Ok(dir.ancestors().find_map(|ancestor| ancestor.canonicalize().ok()).unwrap_or_default())
}

fn why_temporary(real_dir: &Path, is_container: bool) -> Option<String> {
    let is_on_same_mount =
        |top: &str| real_dir.starts_with(top) && mount_of(real_dir) == mount_of(top);
    if let Some(top) = TEMPORARY_DIRS.into_iter().find(|top| is_on_same_mount(top)) {
        return Some(format!("under {top}"));
    }
    if is_container && is_on_same_mount("/") {
        return Some("in the container and on no volume".to_owned());
    }
    if statfs(real_dir).is_ok_and(|it| it.f_type == libc::TMPFS_MAGIC) {
        return Some("in memory".to_owned());
    }
    None
}

fn is_mount_point(dir: &Path) -> bool {
    dir.is_dir() && mount_of(dir) != mount_of(dir.join(".."))
}

/// The device, and the id that tells its bind mounts apart on Linux 5.8 and later.
fn mount_of(path: impl AsRef<Path>) -> Option<(u32, u32, u64)> {
    let found = statx(CWD, path.as_ref(), AtFlags::empty(), StatxFlags::MNT_ID).ok()?;
    Some((found.stx_dev_major, found.stx_dev_minor, found.stx_mnt_id))
}
