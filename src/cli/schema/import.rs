//! `klamm schema import`: copies another registry over its REST API. It only reads from there, and
//! running it again copies what is new.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::{StatusCode, Uri};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::admin::{Admin, in_path};
use crate::base::env::System;
use crate::cli::connect::warn_of_unused;
use crate::cli::output::{Output, count, note};
use crate::cli::terminal::Progress;
use crate::cluster::client::ClientConfig;
use crate::config::{ClientProperties, Secret, Sources};
use crate::registry::VersionRecord;
use crate::security::Site;

const SUBJECTS_AT_ONCE: usize = 8;
/// Versions are sent on in batches of about this size.
const BATCH_BYTES: usize = 512 << 10;
const MAX_REPLY_BYTES: usize = 64 << 20;
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The other registry, such as http://registry.example:8081
    url: String,
    /// A file of its clients' properties: basic.auth.user.info, bearer.auth.token and ssl.*
    #[arg(long, value_name = "FILE")]
    source_config: Option<PathBuf>,
}

struct Source {
    site: Site,
    /// Without credentials, and without a slash at the end.
    url: String,
}

struct Subject {
    versions: Vec<VersionRecord>,
    /// Its own configuration, if it has one.
    config: Option<Value>,
}

#[derive(Deserialize)]
struct Imported {
    imported: usize,
}

pub(super) async fn run(admin: &Admin, output: Output, arguments: Arguments) -> anyhow::Result<()> {
    let source = Source::new(arguments)?;
    let names: Vec<String> =
        source.get("/subjects?deleted=true").await?.context("there is no registry at that URL")?;
    let subjects =
        stream::iter(&names).map(async |name| anyhow::Ok((name, source.subject(name).await?)));
    let mut subjects = subjects.buffered(SUBJECTS_AT_ONCE);
    let mut configs = Vec::from_iter(source.get("/config").await?.map(|config| ("", config)));
    let (mut seen, mut imported) = (0, 0);
    let mut batch = Vec::new();
    let mut batch_bytes = 0;
    let mut progress = Progress::new();
    while let Some((name, subject)) = subjects.try_next().await? {
        configs.extend(subject.config.map(|config| (name.as_str(), config)));
        for version in subject.versions {
            seen += 1;
            batch_bytes += serde_json::to_vec(&version)?.len();
            batch.push(version);
            if batch_bytes >= BATCH_BYTES {
                imported += send(admin, std::mem::take(&mut batch)).await?;
                batch_bytes = 0;
            }
        }
        progress.show(format_args!("{seen} versions, now of {name}"));
    }
    imported += send(admin, batch).await?;
    drop(progress);
    for (subject, config) in configs {
        copy_config(admin, subject, config).await?;
    }
    let result = json!({ "subjects": names.len(), "versions": seen, "imported": imported });
    let line = format!(
        "The source has {} in {}. {imported} were new here.",
        count(seen, "version"),
        count(names.len(), "subject")
    );
    output.show(&result, |text| text.line(line))
}

/// Returns how many of `versions` were new.
async fn send(admin: &Admin, versions: Vec<VersionRecord>) -> anyhow::Result<usize> {
    Ok(admin
        .registry::<Imported>("POST", "/import", serde_json::to_vec(&versions)?)
        .await?
        .imported)
}

/// An empty `subject` stands for the default.
async fn copy_config(admin: &Admin, subject: &str, config: Value) -> anyhow::Result<()> {
    let mut rest: BTreeMap<String, Value> = serde_json::from_value(config)?;
    rest.retain(|_, value| !value.is_null());
    let [level, normalize] = ["compatibilityLevel", "normalize"].map(|name| rest.remove(name));
    for name in rest.keys() {
        let whose = if subject.is_empty() { "the registry" } else { subject };
        note(format_args!(
            "warning: the setting {name} of {whose} is not supported, and was left out"
        ));
    }
    if level.is_some() || normalize.is_some() {
        let body = json!({ "compatibility": level, "normalize": normalize }).to_string();
        admin.registry::<Value>("PUT", format!("/config/{}", in_path(subject)), body).await?;
    }
    Ok(())
}

impl Source {
    fn new(Arguments { url, source_config }: Arguments) -> anyhow::Result<Self> {
        let uri = url.trim().parse::<Uri>().ok().map(Uri::into_parts);
        let parts = uri.and_then(|it| Some((it.scheme?, it.authority?, it.path_and_query?)));
        let parts = parts.filter(|(scheme, ..)| matches!(scheme.as_str(), "http" | "https"));
        let (scheme, authority, path) =
            parts.context("the URL must begin with http:// or https://")?;
        let (in_url, host) = authority.as_str().rsplit_once('@').unzip();

        let mut sources = Sources::default();
        if let Some(file) = &source_config {
            sources.add_file(file)?;
        }
        // Kafka's clients have these properties under a prefix, or without it.
        let unprefixed = |(name, value): (String, _)| {
            (name.trim_start_matches("schema.registry.").to_owned(), value)
        };
        let mut given = BTreeMap::from_iter(sources.into_pairs().into_iter().map(unprefixed));
        given.retain(|name, _| !name.ends_with(".auth.credentials.source") && name != "url");
        let in_url = in_url.map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned());
        let basic = given
            .remove("basic.auth.user.info")
            .or(in_url)
            .map(|it| format!("Basic {}", BASE64_STANDARD.encode(it)));
        let bearer = given.remove("bearer.auth.token").map(|token| format!("Bearer {token}"));
        given.insert(
            "security.protocol".to_owned(),
            if scheme.as_str() == "https" { "SSL" } else { "PLAINTEXT" }.to_owned(),
        );
        let properties = ClientProperties::new(given)?;
        warn_of_unused(&properties);
        let tls = ClientConfig::load("klamm-cli", properties)?.tls;
        Ok(Self {
            site: Site::new(System::env(), tls.as_deref(), basic.or(bearer).map(Secret::new))?,
            url: format!(
                "{scheme}://{}{}",
                host.unwrap_or(authority.as_str()),
                path.path().trim_end_matches('/')
            ),
        })
    }

    async fn subject(&self, name: &str) -> anyhow::Result<Subject> {
        let path = format!("/subjects/{}/versions", in_path(name));
        let numbers = async |query| {
            anyhow::Ok(self.get::<Vec<i32>>(&format!("{path}{query}")).await?.unwrap_or_default())
        };
        let (all, active) = (numbers("?deleted=true").await?, numbers("").await?);
        let mut versions = Vec::new();
        for number in all {
            let version =
                self.get::<VersionRecord>(&format!("{path}/{number}?deleted=true")).await?;
            let version = version
                .with_context(|| format!("version {number} of {name} is gone; run this again"))?;
            // Older registries do not say in a version whether it is deleted.
            versions.push(VersionRecord { deleted: !active.contains(&number), ..version });
        }
        Ok(Subject { versions, config: self.get(&format!("/config/{}", in_path(name))).await? })
    }

    /// `None` for the status 404.
    async fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Option<T>> {
        let url = format!("{}{path}", self.url);
        let get = async {
            let reply = timeout(REPLY_TIMEOUT, self.site.get(&url, MAX_REPLY_BYTES)).await;
            let (status, body) = reply.map_err(|_| anyhow!("it does not answer"))??;
            match status {
                StatusCode::NOT_FOUND => return Ok(None),
                StatusCode::UNAUTHORIZED => {
                    bail!("it wants a login, or refuses this one; see --source-config")
                }
                _ => ensure!(status.is_success(), "it answered {status}"),
            }
            serde_json::from_slice(&body).context("its answer is not a registry's")
        };
        get.await.with_context(|| format!("cannot read {url}"))
    }
}
