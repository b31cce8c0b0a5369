//! Reads what klamm needs from `krb5.conf`: the default realm, the KDCs and the allowed clock skew.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use crate::base::types::Address;
use crate::config::system_property;
use crate::security::keystore::read_file;

const DEFAULT_PATH: &str = "/etc/krb5.conf";
const JAVA_PROPERTY: &str = "java.security.krb5.conf";
const KDC_PORT: u16 = 88;
const DEFAULT_CLOCK_SKEW_SECONDS: u32 = 300;
/// Ends a circle of files that include each other.
const MAX_FILES: usize = 100;

/// The values of each name, which is a path such as `["realms", "EXAMPLE.COM", "kdc"]`.
#[derive(Debug, Default)]
pub(super) struct Krb5Conf(BTreeMap<Vec<String>, Vec<String>>);

/// A line that names more to read.
#[derive(Debug, PartialEq)]
pub(super) enum Include {
    File(PathBuf),
    Directory(PathBuf),
}

impl Krb5Conf {
    /// Reads the file that `KAFKA_OPTS` names for Java, or those in `KRB5_CONFIG`, or the system's
    /// if there is one. It blocks.
    pub(super) fn load() -> anyhow::Result<Self> {
        let for_java = system_property(JAVA_PROPERTY, |variable| std::env::var(variable).ok());
        let files = match (for_java, std::env::var_os("KRB5_CONFIG")) {
            (Some((path, _)), _) => vec![path.into()],
            (None, Some(paths)) => std::env::split_paths(&paths).collect(),
            (None, None) if Path::new(DEFAULT_PATH).exists() => vec![DEFAULT_PATH.into()],
            (None, None) => Vec::new(),
        };
        Self::read(files)
    }

    /// The first value of a name counts, and a file comes before those that it includes.
    fn read(mut files: Vec<PathBuf>) -> anyhow::Result<Self> {
        let mut conf = Self::default();
        let mut next = 0;
        while let Some(path) = files.get(next) {
            let included = conf.add_file(path);
            files.extend(included.with_context(|| format!("cannot use {}", path.display()))?);
            ensure!(files.len() <= MAX_FILES, "krb5.conf includes more than {MAX_FILES} files");
            next += 1;
        }
        Ok(conf)
    }

    fn add_file(&mut self, path: &Path) -> anyhow::Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for include in self.add(&String::from_utf8_lossy(&read_file(path)?))? {
            match include {
                Include::File(path) => files.push(path),
                Include::Directory(path) => files.extend(
                    files_in(&path).with_context(|| format!("cannot list {}", path.display()))?,
                ),
            }
        }
        Ok(files)
    }

    pub(super) fn add(&mut self, text: &str) -> anyhow::Result<Vec<Include>> {
        let (mut place, mut includes) = (Vec::<String>::new(), Vec::new());
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        for (line, number) in lines.zip(1..) {
            if line.is_empty() || line == "{" || line.starts_with(['#', ';']) {
                continue;
            }
            if let Some(path) = line.strip_prefix("include ") {
                includes.push(Include::File(path.trim().into()));
            } else if let Some(path) = line.strip_prefix("includedir ") {
                includes.push(Include::Directory(path.trim().into()));
            } else if let Some((section, _)) =
                line.strip_prefix('[').and_then(|it| it.split_once(']'))
            {
                place = vec![section.trim().to_ascii_lowercase()];
            } else if line.starts_with('}') && place.len() > 1 {
                place.pop();
            } else if let Some((name, value)) = line.split_once('=') {
                let (name, value) = (name.trim().to_owned(), value.trim());
                // Only a realm has a block that matters here, and its brace may be on the next line.
                if value == "{" || (value.is_empty() && place == ["realms"]) {
                    place.push(name);
                } else if place.len() <= 2 {
                    let words = value.split([' ', '\t', ',']).map(|word| word.trim_matches('"'));
                    let words = words.take_while(|word| !word.starts_with(['#', ';']));
                    let values = self.0.entry([&place[..], &[name]].concat()).or_default();
                    values.extend(words.filter(|word| !word.is_empty()).map(str::to_owned));
                }
            } else if !place.is_empty() {
                bail!("line {number} is not [SECTION] or NAME = VALUE");
            }
        }
        Ok(includes)
    }

    fn values(&self, path: &[&str]) -> &[String] {
        let path: Vec<_> = path.iter().map(|&part| part.to_owned()).collect();
        self.0.get(&path).map_or(&[], Vec::as_slice)
    }

    pub(super) fn default_realm(&self) -> Option<&str> {
        self.values(&["libdefaults", "default_realm"]).first().map(String::as_str)
    }

    /// Like Java, this takes the default for anything but a number of seconds.
    pub(super) fn clock_skew_seconds(&self) -> i64 {
        let given = self.values(&["libdefaults", "clockskew"]).first();
        given.and_then(|text| text.parse().ok()).unwrap_or(DEFAULT_CLOCK_SKEW_SECONDS).into()
    }

    /// Leaves out the URLs of proxies.
    pub(super) fn kdcs(&self, realm: &str) -> Vec<Address> {
        let address = |text: &String| {
            let text = text.strip_prefix("tcp/").unwrap_or(text);
            text.parse().or_else(|_| format!("{text}:{KDC_PORT}").parse()).ok()
        };
        self.values(&["realms", realm, "kdc"]).iter().filter_map(address).collect()
    }

    /// The realm that `[domain_realm]` gives for the host itself, or for its nearest domain.
    pub(super) fn realm_of_host(&self, host: &str) -> Option<&str> {
        let domains = host.match_indices('.').flat_map(|(at, _)| [&host[at..], &host[at + 1..]]);
        let mut names = std::iter::once(host).chain(domains);
        names.find_map(|name| self.values(&["domain_realm", name]).first()).map(String::as_str)
    }
}

/// MIT's rule for `includedir` leaves out the backups of editors and package managers.
fn files_in(directory: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(directory)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if is_plain || (name.ends_with(".conf") && !name.starts_with('.')) {
            files.push(directory.join(name));
        }
    }
    files.sort();
    files.retain(|path| path.is_file());
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn realms_kdcs_and_domains_are_found() {
        let text = "\u{feff}# A comment\r\n[libdefaults]\r\n\tdefault_realm = A.COM\r\n\
                    clockskew=60\n default_realm = B.COM\n default_ccache_name = KEYRING:%{uid}\n\
                    [realms]\n A.COM = {\n kdc = one # main\n v4 = {\n kdc = no\n }\n\
                    kdc = tcp/two:750\n kdc = [::1]\n kdc = https://proxy/kdc\n }\n\
                    B.COM =\n {\n kdc = \"three\"\n }\n\
                    [domain_realm]\n .b.com = B.COM\n special.b.com = A.COM\n";
        let mut conf = Krb5Conf::default();
        assert_eq!(conf.add(text).unwrap(), []);
        assert_eq!((conf.default_realm(), conf.clock_skew_seconds()), (Some("A.COM"), 60));
        let kdcs = |realm| Vec::from_iter(conf.kdcs(realm).iter().map(Address::to_string));
        assert_eq!(kdcs("A.COM"), ["one:88", "two:750", "[::1]:88"]);
        assert_eq!(kdcs("B.COM"), ["three:88"]);
        let realms = ["x.y.b.com", "special.b.com", "ab.com"].map(|it| conf.realm_of_host(it));
        assert_eq!(realms, [Some("B.COM"), Some("A.COM"), None]);
    }

    #[test]
    fn included_files_are_read_and_a_circle_of_them_ends() {
        let home = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| std::fs::write(home.path().join(name), text).unwrap();
        let read = || Krb5Conf::read(vec![home.path().join("krb5.main")]);
        write("krb5.main", &format!("includedir {}", home.path().display()));
        write("a.conf.old", "[libdefaults]\ndefault_realm = OLD");
        write("b.conf", "[libdefaults]\ndefault_realm = NEW");
        assert_eq!(read().unwrap().default_realm(), Some("NEW"));

        write("c", &format!("include {}/krb5.main", home.path().display()));
        assert!(read().unwrap_err().to_string().contains("more than 100 files"));
        write("c", "[realms]\nnonsense");
        assert!(format!("{:#}", read().unwrap_err()).contains("/c: line 2 is not"));
    }
}
