//! Process metrics, under the names that every Prometheus client library uses. Linux only.

use std::fs;

use rustix::process::{Resource, getrlimit};

use super::page::{Labels, Page, counter, gauge};
use crate::base::types::Timestamp;

/// The unit of times in `/proc`, whatever the kernel's own tick.
const TICKS_PER_SECOND: f64 = 100.0;

pub(super) fn write(page: &mut Page, started: Timestamp) {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let stat = read("/proc/self/stat");
    let status = read("/proc/self/status");
    let number = |name| {
        let rest = status.lines().find_map(|line| line.strip_prefix(name))?;
        rest.split_whitespace().next()?.parse::<f64>().ok()
    };
    let bytes = |name| number(name).map(|kib| kib * 1024.0);
    let files = fs::read_dir("/proc/self/fd").ok().map(|entries| entries.count() as f64);
    let max_files = getrlimit(Resource::Nofile).current.map(|limit| limit as f64);
    let started = Some(started.0 as f64 / 1000.0);
    let series = [
        (counter("process_cpu_seconds_total", "User and system CPU time."), cpu_seconds(&stat)),
        (gauge("process_resident_memory_bytes", "Resident memory."), bytes("VmRSS:")),
        (gauge("process_virtual_memory_bytes", "Virtual memory."), bytes("VmSize:")),
        (gauge("process_threads", "Threads."), number("Threads:")),
        (gauge("process_open_fds", "Open files and sockets."), files),
        (gauge("process_max_fds", "The limit on open files and sockets."), max_files),
        (
            gauge("process_start_time_seconds", "When the node started, since the Unix epoch."),
            started,
        ),
    ];
    for (family, value) in series {
        page.family(family, value.map(|value| (Labels::default(), value)));
    }
}

/// Adds fields 14 and 15 of `/proc/self/stat`. Field 2 is the program's name, which may contain
/// spaces, so the count starts after it.
fn cpu_seconds(stat: &str) -> Option<f64> {
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: Option<f64> = times.map(|ticks| ticks.parse::<f64>().ok()).sum();
    Some(ticks? / TICKS_PER_SECOND)
}
