//! The fuzz target for Kerberos's files, rules and messages. The first byte chooses which.
//!
//! Some choices encrypt the input with the right key, so that the inner messages are reached too.

use picky_asn1_der::Asn1RawDer;
use picky_krb::constants::gss_api::{AP_REP_TOKEN_ID, AP_REQ_TOKEN_ID};
use picky_krb::constants::key_usages::{AP_REP_ENC, AP_REQ_AUTHENTICATOR};
use picky_krb::messages::{ApRep, ApRepInner, ApReq, AsRep, KdcRep, KrbError, TgsRep};
use tempfile::NamedTempFile;

use super::initiator::Attempt;
use super::kdc::{request_body, ticket_from};
use super::krb5_conf::Krb5Conf;
use super::rules::Rules;
use super::tests::*;
use super::wire::*;
use super::{keytab, ticket_cache};
use crate::base::types::Timestamp;

const CLOCK: Timestamp = Timestamp(NOW * 1000);

thread_local! {
    static KEYTAB: NamedTempFile = keytab();
}

/// Returns whether the input was accepted, so that a test can tell that the corpus goes deep.
pub(crate) fn run(input: &[u8]) -> bool {
    let Some((&choice, input)) = input.split_first() else { return false };
    let (text, service) = (String::from_utf8_lossy(input), name(SERVICE));
    match choice % 10 {
        0 => keytab::keys_of(input, &service).is_ok(),
        1 => ticket_cache::granting_ticket(input).is_ok(),
        2 => {
            let mut conf = Krb5Conf::default();
            conf.add(&text).is_ok()
                && !conf.kdcs(conf.realm_of_host(&text).unwrap_or("REALM")).is_empty()
        }
        3 => {
            let rules = Rules::parse(&Vec::from_iter(text.split(',').map(str::to_owned)), "REALM");
            let principals = [service, name("alice@REALM")];
            rules.is_ok_and(|rules| principals.iter().any(|it| rules.short_name(it).is_ok()))
        }
        choice => message(choice, input),
    }
}

fn message(choice: u8, input: &[u8]) -> bool {
    let (raw, service) = (Asn1RawDer(input.to_vec()), name(SERVICE));
    let (acceptor, ticket) = (KEYTAB.with(acceptor), ticket_with(&content(0, 3600, 0)));
    let (mut attempt, request) = Attempt::new(&ticket, CLOCK).unwrap();
    match choice {
        4 => acceptor.accept(input, NOW).is_ok() | attempt.check_proof(input).is_ok(),
        5 => log_in_with(&acceptor, &ticket_with(&raw), 0, honestly).is_ok(),
        6 => {
            let mut request = unframe::<ApReq>(AP_REQ_TOKEN_ID, &request).unwrap();
            request.0.authenticator =
                session_key().encrypt(AP_REQ_AUTHENTICATOR, &raw).unwrap().into();
            acceptor.accept(&frame(AP_REQ_TOKEN_ID, &request).unwrap(), NOW).is_ok()
        }
        7 => {
            let reply = ApRep::from(ApRepInner {
                pvno: integer(PROTOCOL_VERSION).into(),
                msg_type: integer(0).into(),
                enc_part: session_key().encrypt(AP_REP_ENC, &raw).unwrap().into(),
            });
            attempt.check_proof(&frame(AP_REP_TOKEN_ID, &reply).unwrap()).is_ok()
        }
        8 => {
            let outcome = log_in_with(&acceptor, &ticket, 0, |_, _| input.to_vec());
            assert!(outcome.is_err(), "a last message without the key got in");
            false
        }
        _ => {
            let (cname, crealm) = ticket.client.to_wire().unwrap();
            let reply = KdcRep {
                pvno: integer(PROTOCOL_VERSION).into(),
                msg_type: integer(0).into(),
                padata: absent(),
                crealm: crealm.into(),
                cname: cname.into(),
                enc_part: ticket.sealed.0.enc_part.0.clone().into(),
                ticket: ticket.sealed.into(),
            };
            let mut body = request_body(&service, CLOCK).unwrap();
            body.nonce = integer(1).into();
            ticket_from(reply, input, &body, &service).is_ok()
                | decode::<KrbError>(input).is_ok()
                | decode::<AsRep>(input).is_ok()
                | decode::<TgsRep>(input).is_ok()
        }
    }
}
