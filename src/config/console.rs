//! The console's settings, and the choice of the listener that it calls.
//!
//! Invariant: where any listener for clients authenticates, the console calls only one that asks for
//! a login, and that asks for nothing more.

use anyhow::{Context, bail, ensure};

use super::cluster::ClusterConfig;
use super::listeners::ListenerConfig;
use super::security::{ClientAuth, SecurityConfig};
use super::setting::Values;

#[derive(Debug)]
pub(crate) struct ConsoleConfig {
    /// A place in `Config::listeners`, or why there is no console.
    pub(crate) listener: Result<usize, &'static str>,
    /// In lower case, and as a browser writes them.
    pub(crate) origins: Vec<String>,
}

impl ConsoleConfig {
    pub(super) fn new(
        values: &Values,
        listeners: &[ListenerConfig],
        cluster: &ClusterConfig,
        security: &SecurityConfig,
    ) -> anyhow::Result<Self> {
        let guard = |place: usize| &security.listeners[&listeners[place].name];
        let needs_login = (0..listeners.len()).any(|place| guard(place).authenticates());
        let fits = |place: usize| {
            let tls = guard(place).tls.as_ref();
            guard(place).sasl.is_some() == needs_login
                && tls.is_none_or(|tls| tls.client_auth != ClientAuth::Required)
        };
        let listener = match values.get("console.listener.name").text() {
            _ if !values.get("console.enable").flag() => Err("console.enable is false"),
            _ if listeners.is_empty() => {
                Err("this node is only a controller; use a broker's console")
            }
            Some(name) => {
                let place = listeners.iter().position(|it| it.name.eq_ignore_ascii_case(name));
                let place = place.with_context(|| {
                    format!(
                        "bad setting console.listener.name: no listener for clients is named {name}"
                    )
                })?;
                ensure!(
                    fits(place),
                    "bad setting console.listener.name: this broker authenticates, so {name} must \
                     use SASL and require no client certificate"
                );
                Ok(place)
            }
            None => {
                // Brokers are sure to reach each other on their own listener, but users log in elsewhere.
                let is_internal =
                    |place: usize| listeners[place].name == cluster.inter_broker_listener;
                let fitting = (0..listeners.len()).filter(|&place| fits(place));
                fitting.min_by_key(|&place| is_internal(place) == needs_login).ok_or(
                    "clients of this broker prove who they are by certificate, which the console \
                     cannot do for them; add a listener with SASL, or use the klamm command",
                )
            }
        };
        let origins = values.get("console.origins").list().map(origin);
        let origins = origins.collect::<anyhow::Result<Vec<_>>>()?;
        ensure!(
            !needs_login || origins.iter().all(|origin| origin.starts_with("https://")),
            "bad setting console.origins: the console asks for passwords here, so each must begin with https://"
        );
        Ok(Self { listener, origins })
    }
}

fn origin(text: &str) -> anyhow::Result<String> {
    let text = text.trim_end_matches('/').to_ascii_lowercase();
    let is_host = |host: &str| {
        !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c))
    };
    let usual_port = match text.split_once("://") {
        Some(("http", host)) if is_host(host) => ":80",
        Some(("https", host)) if is_host(host) => ":443",
        _ => bail!("bad setting console.origins: {text:?} is not http://HOST:PORT or https://HOST"),
    };
    Ok(text.strip_suffix(usual_port).unwrap_or(&text).to_owned())
}
