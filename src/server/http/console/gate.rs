//! Decides which requests may reach the console.
//!
//! `http.listener` is often open to a network for the sake of `/metrics`. That alone must not open a
//! console that has no login.

use crate::server::http::origin::Visit;

pub(super) struct Gate {
    pub(super) has_login: bool,
    /// `http.cleartext.login.enable`
    pub(super) allows_cleartext_logins: bool,
}

impl Gate {
    pub(super) fn admit(&self, visit: &Visit<'_>) -> Result<(), &'static str> {
        let connection = visit.connection;
        let may_log_in_remotely =
            self.has_login && (connection.has_tls || self.allows_cleartext_logins);
        if self.has_login && !may_log_in_remotely && !connection.peer.is_loopback() {
            return Err(
                "Passwords must not cross the network in the clear. Use https://, which this \
                        port speaks if a listener has TLS, or else an SSH tunnel.",
            );
        }
        if !may_log_in_remotely && !visit.is_local() && !visit.has_listed_host() {
            return Err(
                "The console answers only as localhost, and at the addresses in console.origins.",
            );
        }
        visit.check_origin()
    }
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderMap;

    use super::*;
    use crate::server::http::connection::Connection;

    const NEAR: &str = "127.0.0.1";
    const FAR: &str = "192.0.2.7";

    /// `url` gives the scheme and the host.
    fn admits(
        origins: &[&str],
        has_login: bool,
        peer: &str,
        url: &str,
        origin: Option<&str>,
    ) -> bool {
        let (scheme, host) = url.split_once("://").unwrap_or(("http", url));
        let mut headers = HeaderMap::new();
        headers.insert("host", host.parse().unwrap());
        if let Some(origin) = origin {
            headers.insert("origin", origin.parse().unwrap());
        }
        let (peer, has_tls) = (peer.parse().unwrap(), scheme == "https");
        let connection = Connection { peer, has_tls, has_certificate: false, principal: None };
        let origins = Vec::from_iter(origins.iter().map(|&it| it.to_owned()));
        let visit = Visit { connection: &connection, headers: &headers, origins: &origins };
        Gate { has_login, allows_cleartext_logins: false }.admit(&visit).is_ok()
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

    #[test]
    fn tls_opens_it_to_other_machines_only_if_there_is_a_login() {
        let url = "https://one.example:9644";
        assert!(admits(&[], true, FAR, url, Some(url)));
        assert!(!admits(&[], true, FAR, url, Some("https://other.example")));
        assert!(!admits(&[], true, FAR, url, Some("http://one.example:9644")));
        assert!(!admits(&[], false, FAR, url, Some(url)));
    }
}
