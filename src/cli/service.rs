//! Keeps a node that runs as a service from storing its data where a stop or a reboot deletes it.
//!
//! Kafka's sample files put `log.dirs` under `/tmp`, and its images have their volume elsewhere
//! than ours. A node that is started by hand may store its data anywhere.

use std::env;
use std::path::{self, Path, PathBuf};

use anyhow::bail;
use rustix::fs::{AtFlags, CWD, StatxFlags, statfs, statx};

/// systemd sets this from the unit's `StateDirectory`, and the image sets it to its volume.
pub(super) const STATE_DIRECTORY: &str = "STATE_DIRECTORY";
/// The image sets this too.
const CONTAINER: &str = "container";

/// The unit has private ones, which systemd deletes at each stop. A container's go with it.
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

pub(super) fn check_data_will_last(log_dirs: &[PathBuf]) -> anyhow::Result<()> {
    let state_dir = PathBuf::from(env::var_os(STATE_DIRECTORY).unwrap_or_default());
    // A node that some other service has started, such as a CI runner, inherits that one's.
    if !state_dir.ends_with("klamm") {
        return Ok(());
    }
    let is_container = env::var_os(CONTAINER).is_some();
    let places = log_dirs.iter().map(|dir| nearest_existing(dir));
    let places = places.collect::<anyhow::Result<Vec<_>>>()?;
    for (dir, place) in log_dirs.iter().zip(&places) {
        if !place.starts_with(&state_dir)
            && let Some(reason) = why_temporary(place, is_container)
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
        let holds_data = |volume: &Path| places.iter().any(|place| place.starts_with(volume));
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

fn why_temporary(place: &Path, is_container: bool) -> Option<String> {
    let is_on_same_mount = |top: &str| place.starts_with(top) && mount_of(place) == mount_of(top);
    if let Some(top) = TEMPORARY_DIRS.into_iter().find(|top| is_on_same_mount(top)) {
        return Some(format!("under {top}"));
    }
    if is_container && is_on_same_mount("/") {
        return Some("in the container and on no volume".to_owned());
    }
    if statfs(place).is_ok_and(|it| it.f_type == libc::TMPFS_MAGIC) {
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
