//! Keeps other sites' web pages out. Any page can make a browser send requests to this listener, with
//! the browser's place in the network, its client certificate and its remembered password.
//!
//! A page under another name says so in `Origin` or `Sec-Fetch-Site`. A page can also make its own name
//! resolve to this machine (DNS rebinding). That shows in `Host`, and fails over TLS.

use std::net::IpAddr;

use axum::http::HeaderMap;

use super::connection::Connection;

/// A request, as far as it shows who has made it.
pub(super) struct Visit<'a> {
    pub(super) connection: &'a Connection,
    pub(super) headers: &'a HeaderMap,
    /// `console.origins`
    pub(super) origins: &'a [String],
}

impl Visit<'_> {
    fn header(&self, name: &str) -> Option<String> {
        self.headers.get(name).map(|it| it.to_str().unwrap_or_default().to_ascii_lowercase())
    }

    /// The Host header without its port, which a tunnel may change.
    fn host_name(&self) -> String {
        let host = self.header("host").unwrap_or_default();
        let has_port = |(_, port): &(&str, &str)| port.parse::<u16>().is_ok();
        let name = host.rsplit_once(':').filter(has_port).map_or(&*host, |(name, _)| name);
        name.trim_matches(['[', ']']).to_owned()
    }

    /// Whether it comes from this machine, and is addressed to it as such.
    pub(super) fn is_local(&self) -> bool {
        let name = self.host_name();
        let names_loopback =
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        self.connection.peer.is_loopback() && names_loopback
    }

    /// Whether a proxy says that it has passed the request on.
    pub(super) fn is_forwarded(&self) -> bool {
        ["forwarded", "x-forwarded-for", "x-real-ip"]
            .iter()
            .any(|&it| self.headers.contains_key(it))
    }

    pub(super) fn has_listed_host(&self) -> bool {
        let mut hosts = self.origins.iter().filter_map(|origin| Some(origin.split_once("://")?.1));
        self.header("host").is_some_and(|host| hosts.any(|listed| listed == host))
    }

    /// Fails if another site's page may have made the request.
    pub(super) fn check_origin(&self) -> Result<(), &'static str> {
        // Browsers always name a language, and a page cannot hide that. Node.js does too, but adds a
        // header that they send only to hosts which need no check.
        let has = |name| self.headers.contains_key(name);
        let may_be_browser = has("origin") || (has("accept-language") && !has("sec-fetch-mode"));
        if may_be_browser && !self.has_safe_host() {
            return Err(
                "Browsers can use this listener only by its address, over TLS, or under a name \
                        in console.origins.",
            );
        }
        let is_ours = |origin: String| {
            let scheme = if self.connection.has_tls { "https://" } else { "http://" };
            // A proxy may serve a listed host over TLS, and its plain page is then another origin.
            let is_own_page = (self.connection.has_tls || !self.has_listed_host())
                && origin
                    .strip_prefix(scheme)
                    .is_some_and(|host| Some(host) == self.header("host").as_deref());
            is_own_page || self.origins.contains(&origin)
        };
        // A link from elsewhere is harmless: it only loads a page, which the other site cannot read.
        let is_link = || self.header("sec-fetch-dest").as_deref() == Some("document");
        let is_foreign =
            self.header("sec-fetch-site").is_some_and(|site| site != "same-origin" && !is_link());
        if is_foreign || !self.header("origin").is_none_or(is_ours) {
            return Err("This listener takes no requests from other origins.");
        }
        Ok(())
    }

    /// Whether no other site can have the name by which the request addresses this node.
    fn has_safe_host(&self) -> bool {
        let name = self.host_name();
        self.connection.has_tls
            || name == "localhost"
            || name.parse::<IpAddr>().is_ok()
            || self.has_listed_host()
    }
}
