//! Holds the code to its layers. A folder's overview lists its modules in a table, lowest first, and
//! a module may use only those above it in that table.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The folders that must have such a table. The empty name stands for the crate.
const LAYERED: [&str; 5] = ["", "storage", "cluster", "partition", "coordinator"];

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files_under(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
}

/// The names that a path goes on with: `a` for `a::b`, and `a` and `c` for `{a::{x, y}, c}`.
fn next_names(rest: &str) -> Vec<&str> {
    if !rest.starts_with('{') {
        return vec![first_word(rest)];
    }
    let (mut names, mut depth) = (Vec::new(), 0);
    for (index, character) in rest.char_indices() {
        match character {
            '{' => depth += 1,
            '}' => depth -= 1,
            _ => {}
        }
        match (character, depth) {
            (_, 0) => break,
            ('{' | ',', 1) => names.push(first_word(&rest[index + 1..])),
            _ => {}
        }
    }
    names
}

/// The place of each module in a folder's table. A name that the folder re-exports has the place of
/// the module that it comes from.
fn places(overview: &str) -> BTreeMap<&str, usize> {
    let rows = overview.lines().filter_map(|line| line.strip_prefix("//! | `"));
    let mut places: BTreeMap<_, _> = rows.map(first_word).zip(0..).collect();
    for export in overview.split("\npub(crate) use ").skip(1) {
        let export = export.split(';').next().unwrap();
        if let Some(&place) = places.get(first_word(export)) {
            let names = export.split(|c: char| !c.is_alphanumeric() && c != '_');
            for name in names.filter(|name| !name.is_empty()) {
                places.entry(name).or_insert(place);
            }
        }
    }
    places
}

#[test]
fn a_module_uses_only_those_above_it_in_its_folders_table() {
    let mut violations = Vec::new();
    for folder in LAYERED {
        let (root, absolute) = match folder {
            "" => (source().join("lib.rs"), "crate::".to_owned()),
            _ => (source().join(folder).join("mod.rs"), format!("crate::{folder}::")),
        };
        let overview = fs::read_to_string(&root).unwrap();
        let places = places(&overview);
        for file in files_under(source().join(folder)) {
            let inside = file.strip_prefix(source().join(folder)).unwrap().with_extension("");
            let mut modules: Vec<_> = inside.iter().map(|part| part.to_str().unwrap()).collect();
            modules.pop_if(|last| *last == "mod");
            let is_test = !folder.is_empty() && modules.contains(&"tests");
            if file == root || modules == ["main"] || is_test || file.extension().unwrap() != "rs" {
                continue;
            }
            let Some(&own) = places.get(modules[0]) else {
                violations.push(format!("{} is not in the table of {root:?}", modules[0]));
                continue;
            };
            let text = fs::read_to_string(&file).unwrap();
            for prefix in [absolute.clone(), "super::".repeat(modules.len())] {
                for name in text.split(&prefix).skip(1).flat_map(next_names) {
                    if places.get(name).is_some_and(|&used| used > own) {
                        violations.push(format!("{file:?} uses {name}"));
                    }
                }
            }
        }
    }
    assert!(violations.is_empty(), "{}", violations.join("\n"));
}

#[test]
fn only_work_on_data_directories_takes_a_disk_thread() {
    let disk_work = [
        "base/env",
        "storage",
        "node",
        "cluster/quorum/log_store.rs",
        // These read the times of records, to measure lag and the age of transactions.
        "api/activity/transactions.rs",
        "api/data/list_offsets.rs",
        "partition/lag_client.rs",
    ];
    for file in files_under(source()) {
        if !disk_work.iter().any(|place| file.starts_with(source().join(place))) {
            let text = fs::read_to_string(&file).unwrap();
            assert!(!text.contains(".blocking("), "{file:?} should use `Env::side_job`");
        }
    }
}
