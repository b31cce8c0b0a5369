//! Holds the code to the layer table in `docs/architecture.md`.

use std::fs;
use std::path::{Path, PathBuf};

/// The modules from the lowest to the highest.
fn layers(root: &Path) -> Vec<String> {
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let row = |line: &str| {
        let mut cells = line.split('|').skip(1).map(str::trim);
        Some((cells.next()?.parse::<u8>().ok()?, cells.next()?.trim_matches('`').to_owned()))
    };
    let mut rows: Vec<_> = page.lines().filter_map(row).collect();
    rows.sort_by_key(|&(number, _)| number);
    rows.into_iter().map(|(_, module)| module).collect()
}

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files_under(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

#[test]
fn a_module_uses_only_those_below_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let layers = layers(root);
    for entry in fs::read_dir(root.join("src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap().to_owned();
        if module == "lib" || module == "main" {
            continue;
        }
        let place = layers.iter().position(|layer| *layer == module);
        let allowed = &layers[..=place.unwrap_or_else(|| panic!("{module} is not in the table"))];
        for file in files_under(path) {
            for rest in fs::read_to_string(&file).unwrap().split("crate::").skip(1) {
                let used = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
                assert!(allowed.iter().any(|layer| layer == used), "{file:?} uses {used:?}");
            }
        }
    }
}

#[test]
fn only_work_on_data_directories_takes_a_disk_thread() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let disk_work = [
        "env",
        "log",
        "node",
        "backup",
        "quorum/log_store.rs",
        // These two read the times of records, to measure lag.
        "api/list_offsets.rs",
        "scrape/lag.rs",
    ];
    for file in files_under(source.clone()) {
        if !disk_work.iter().any(|place| file.starts_with(source.join(place))) {
            let text = fs::read_to_string(&file).unwrap();
            assert!(!text.contains(".blocking("), "{file:?} should use `Env::side_job`");
        }
    }
}
