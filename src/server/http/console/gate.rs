//! Decides which requests may reach the console, by their address, host and origin.
//!
//! `http.listener` is often open to a network for the sake of `/metrics`, and any web page can make
//! a browser send requests to it. Neither of these may give access to the console.

use std::net::IpAddr;

use axum::http::HeaderMap;

/// The address that a connection comes from.
#[derive(Clone, Copy)]
pub(crate) struct PeerIp(pub(crate) IpAddr);

pub(super) struct Gate {
    pub(super) origins: Vec<String>,
    pub(super) has_login: bool,
}

impl Gate {
    pub(super) fn admit(&self, peer: PeerIp, headers: &HeaderMap) -> Result<(), &'static str> {
        let text = |name: &str| {
            headers.get(name).map(|it| it.to_str().unwrap_or_default().to_ascii_lowercase())
        };
        let host = text("host").unwrap_or_default();
        let is_loopback_peer = peer.0.to_canonical().is_loopback();
        if self.has_login && !is_loopback_peer {
            return Err("Passwords must not cross the network in the clear, so this console \
                        answers only its own machine. Use an SSH tunnel, or a TLS proxy there.");
        }
        // Check the Host header against DNS rebinding, where another site makes its own name
        // resolve to this machine.
        let is_local = is_loopback_peer && names_loopback(&host);
        let hosts = self.origins.iter().filter_map(|origin| origin.split_once("://"));
        if !is_local && !hosts.map(|(_, host)| host).any(|known| known == host) {
            return Err(
                "The console answers only as localhost, and at the addresses in console.origins.",
            );
        }
        let is_ours = |origin: String| {
            self.origins.contains(&origin)
                || is_local && origin.strip_prefix("http://") == Some(&host)
        };
        // A link from elsewhere is harmless: it loads the page, which changes nothing by itself.
        let is_link = text("sec-fetch-dest").as_deref() == Some("document");
        let is_foreign =
            text("sec-fetch-site").is_some_and(|site| site != "same-origin" && !is_link);
        if is_foreign || !text("origin").is_none_or(is_ours) {
            return Err("The console takes no requests from other origins.");
        }
        Ok(())
    }
}

/// Whether a Host header names this machine. Any port is accepted, since a tunnel may change it.
fn names_loopback(host: &str) -> bool {
    let has_port = |(_, port): &(&str, &str)| port.parse::<u16>().is_ok();
    let name = host.rsplit_once(':').filter(has_port).map_or(host, |(name, _)| name);
    name == "localhost"
        || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEAR: &str = "::ffff:127.0.0.1";
    const FAR: &str = "192.0.2.7";

    fn admits(
        origins: &[&str],
        has_login: bool,
        peer: &str,
        host: &str,
        origin: Option<&str>,
    ) -> bool {
        let gate = Gate { origins: origins.iter().map(|&it| it.to_owned()).collect(), has_login };
        let mut headers = HeaderMap::new();
        headers.insert("host", host.parse().unwrap());
        if let Some(origin) = origin {
            headers.insert("origin", origin.parse().unwrap());
        }
        gate.admit(PeerIp(peer.parse().unwrap()), &headers).is_ok()
    }

    #[test]
    fn by_default_only_this_machine_gets_in_and_only_as_localhost() {
        for host in ["localhost:9644", "LOCALHOST", "127.0.0.1:8000", "[::1]:9644", "[::1]"] {
            assert!(admits(&[], false, NEAR, host, None), "{host}");
            assert!(!admits(&[], false, FAR, host, None), "{host}");
        }
        for host in ["", "site.example:9644", "localhost.site.example", "127.0.0.1.site.example"] {
            assert!(!admits(&[], false, NEAR, host, None), "{host}");
        }
    }

    #[test]
    fn a_listed_origin_opens_it_to_other_machines_unless_there_is_a_login() {
        let (listed, host) = ("https://kafka.example", "kafka.example");
        assert!(admits(&[listed], false, FAR, host, Some(listed)));
        assert!(!admits(&[listed], false, FAR, "localhost", Some(listed)));
        assert!(!admits(&[listed], true, FAR, host, Some(listed)));
        assert!(admits(&[listed], true, NEAR, host, Some(listed)));
        assert!(admits(&[listed], true, NEAR, "127.0.0.1:9644", Some(listed)));
        assert!(!admits(&[listed], true, NEAR, host, Some("http://kafka.example")));
    }
}
