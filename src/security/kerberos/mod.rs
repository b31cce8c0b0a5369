//! Kerberos 5 for SASL's GSSAPI mechanism (RFC 4120, RFC 4121, RFC 4752).
//!
//! The crate picky-krb has the messages and the cryptography, so no library of the system is
//! needed. This folder has the rules of the exchange:
//!
//! ```text
//! KDC ──ticket──► initiator ──ticket and authenticator──► acceptor
//!                           ◄─proof that it has the key── (if the initiator asks for that)
//!                           ◄─signed offer: no security layer──
//!                           ──signed choice──►
//! ```
//!
//! | Modules | Job |
//! |---|---|
//! | `acceptor`, `replay`, `rules` | A listener's side: checks a ticket, once, and names its user |
//! | `initiator`, `tickets`, `kdc` | A caller's side: gets tickets, keeps them, and presents them |
//! | `context` | The signed messages with which both sides end the exchange |
//! | `keytab`, `ticket_cache`, `krb5_conf` | Kerberos's files |
//! | `name`, `key`, `wire` | Principals, keys, and their encodings |
//!
//! Times here are seconds since 1970.

mod acceptor;
mod context;
#[cfg(test)]
pub(crate) mod fuzz;
mod initiator;
mod kdc;
mod key;
mod keytab;
mod krb5_conf;
mod name;
mod replay;
mod rules;
#[cfg(test)]
mod tests;
mod ticket_cache;
mod tickets;
mod wire;

pub(super) use acceptor::{Acceptor, Negotiation, Progress};
pub(crate) use initiator::Initiator;
pub(super) use replay::ReplayCache;
