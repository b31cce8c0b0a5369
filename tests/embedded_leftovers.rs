//! This has a process to itself, since it looks at all of that process's files.

use std::fs;
use std::path::PathBuf;

fn open_files() -> Vec<PathBuf> {
    let entries = fs::read_dir("/proc/self/fd").unwrap();
    let mut files: Vec<_> = entries.flat_map(|it| fs::read_link(it.unwrap().path())).collect();
    files.sort();
    files
}

#[test]
fn a_dropped_cluster_leaves_no_directory_and_no_open_file() {
    // Tokio keeps a pipe for signals from its first use on.
    drop(klamm::TestCluster::start(1).unwrap());
    let before = open_files();

    let cluster = klamm::TestCluster::start(3).unwrap();
    let lock = open_files().into_iter().find(|file| file.ends_with("node-1/lock")).unwrap();
    drop(cluster);
    assert_eq!(open_files(), before);
    assert!(!lock.ancestors().nth(2).unwrap().exists());
}
