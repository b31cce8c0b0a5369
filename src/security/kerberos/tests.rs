//! Logins with tickets that no KDC would issue. `compat-tests/` has those with a real one.

use std::sync::Arc;

use picky_asn1::wrapper::OctetStringAsn1;
use picky_krb::constants::key_usages::TICKET_REP;
use picky_krb::data_types::{
    self, EncTicketPart, EncTicketPartInner, TicketInner, TransitedEncoding,
};
use serde::Serialize;
use tempfile::NamedTempFile;

use super::initiator::Attempt;
use super::kdc::Ticket;
use super::key::Key;
use super::krb5_conf::Krb5Conf;
use super::name::Name;
use super::wire::*;
use super::{Acceptor, Progress};
use crate::base::types::Timestamp;
use crate::config::{AcceptorConfig, Keytab};

pub(super) const NOW: i64 = 1_800_000_000;
pub(super) const SERVICE: &str = "kafka/host@REALM";
const SERVICE_KEY: [u8; 32] = [1; 32];

pub(super) fn name(text: &str) -> Name {
    Name::parse(text, None).unwrap()
}

pub(super) fn session_key() -> Key {
    Key::new(17, &[2; 16]).unwrap()
}

/// A keytab with a deleted entry, and then the key of [`SERVICE`].
pub(super) fn keytab() -> NamedTempFile {
    let names = b"\0\x02\0\x05REALM\0\x05kafka\0\x04host";
    let entry = [&names[..], &[0; 8], &[1, 0, 18, 0, 32], &SERVICE_KEY].concat();
    let (hole, size) = ((-3_i32).to_be_bytes(), (entry.len() as u32).to_be_bytes());
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, [&[5, 2][..], &hole, &[0; 3], &size, &entry].concat()).unwrap();
    file
}

pub(super) fn acceptor(keytab: &NamedTempFile) -> Acceptor {
    let keytab = Keytab { path: keytab.path().into(), principal: SERVICE.into() };
    let config = AcceptorConfig { keytab, rules: vec!["DEFAULT".into()] };
    Acceptor::new(config, &Krb5Conf::default(), Arc::default()).unwrap()
}

/// Alice's ticket, with `content` as the part that only the service can read.
pub(super) fn ticket_with(content: &impl Serialize) -> Ticket {
    let (sname, realm) = name(SERVICE).to_wire().unwrap();
    let sealed = data_types::Ticket::from(TicketInner {
        tkt_vno: integer(PROTOCOL_VERSION).into(),
        realm: realm.into(),
        sname: sname.into(),
        enc_part: Key::new(18, &SERVICE_KEY).unwrap().encrypt(TICKET_REP, content).unwrap().into(),
    });
    Ticket { client: name("alice@REALM"), sealed, session_key: session_key(), ends_at: NOW }
}

/// `start` and `end` count from now.
pub(super) fn content(start: i64, end: i64, ticket_flags: u32) -> EncTicketPart {
    let (cname, crealm) = name("alice@REALM").to_wire().unwrap();
    let transited = TransitedEncoding {
        tr_type: integer(1).into(),
        contents: OctetStringAsn1(Vec::new()).into(),
    };
    EncTicketPart::from(EncTicketPartInner {
        flags: flags(ticket_flags).into(),
        key: session_key().to_wire().into(),
        crealm: crealm.into(),
        cname: cname.into(),
        transited: transited.into(),
        auth_time: time(NOW - 9000).unwrap().into(),
        starttime: present(time(NOW + start).unwrap()),
        endtime: time(NOW + end).unwrap().into(),
        renew_till: absent(),
        caddr: absent(),
        authorization_data: absent(),
    })
}

fn usual_ticket() -> Ticket {
    ticket_with(&content(0, 3600, 0))
}

/// The user, or the reason for the refusal. `choose` makes the last message from the offer.
pub(super) fn log_in_with(
    acceptor: &Acceptor,
    ticket: &Ticket,
    clock_offset: i64,
    choose: impl FnOnce(Attempt, Vec<u8>) -> Vec<u8>,
) -> Result<String, String> {
    let reason = |refused: crate::security::Refused| refused.reason.unwrap();
    let continued = |progress| match progress {
        Progress::Continue(negotiation, reply) => (negotiation, reply),
        Progress::Done { user } => panic!("{user} is in before the last message"),
    };
    let (mut attempt, request) =
        Attempt::new(ticket, Timestamp((NOW + clock_offset) * 1000)).unwrap();
    let (negotiation, proof) = continued(acceptor.accept(&request, NOW).map_err(reason)?);
    attempt.check_proof(&proof).unwrap();
    let (negotiation, offer) = continued(negotiation.step(&[]).map_err(reason)?);
    match negotiation.step(&choose(attempt, offer)).map_err(reason)? {
        Progress::Done { user } => Ok(user),
        Progress::Continue(..) => panic!("the login goes on after the last message"),
    }
}

pub(super) fn honestly(attempt: Attempt, offer: Vec<u8>) -> Vec<u8> {
    attempt.choose(&offer).unwrap()
}

#[test]
fn only_a_current_ticket_in_its_owners_hands_gets_in() {
    let keytab = keytab();
    let outcome = |ticket: Ticket, clock_offset| {
        log_in_with(&acceptor(&keytab), &ticket, clock_offset, honestly).unwrap_or_else(|why| why)
    };
    for (ticket, clock_offset, expected) in [
        (usual_ticket(), 300, "alice"),
        (usual_ticket(), -300, "alice"),
        (usual_ticket(), 301, "clock is 301 s"),
        (usual_ticket(), -301, "clock is 301 s"),
        (ticket_with(&content(-3600, -300, 0)), 0, "alice"),
        (ticket_with(&content(-3600, -301, 0)), 0, "has expired"),
        (ticket_with(&content(301, 3600, 0)), 0, "not valid yet"),
        (ticket_with(&content(0, 3600, 0x0100_0000)), 0, "not valid yet"),
        (Ticket { client: name("admin@REALM"), ..usual_ticket() }, 0, "another principal"),
        (Ticket { session_key: session_key().fresh(), ..usual_ticket() }, 0, "session key"),
    ] {
        let outcome = outcome(ticket, clock_offset);
        assert!(outcome.contains(expected), "{expected}: {outcome}");
    }
}

#[test]
fn the_last_message_must_be_signed_by_the_client() {
    let keytab = keytab();
    let log_in =
        |choose: fn(_, _) -> _| log_in_with(&acceptor(&keytab), &usual_ticket(), 0, choose);
    let reflected = log_in(|_, offer| offer);
    assert!(reflected.unwrap_err().contains("wrong signature"));
    let changed = log_in(|attempt, offer| {
        let mut choice = honestly(attempt, offer);
        choice[17] ^= 1;
        choice
    });
    assert!(changed.unwrap_err().contains("wrong signature"));
    let rotated_as_by_windows = log_in(|attempt, offer| {
        let mut choice = honestly(attempt, offer);
        choice[7] = 12;
        choice[16..].rotate_right(12);
        choice
    });
    assert_eq!(rotated_as_by_windows.unwrap(), "alice");
}

#[test]
fn the_proof_from_another_login_does_not_convince_a_caller() {
    let (keytab, ticket) = (keytab(), usual_ticket());
    let (_, request) = Attempt::new(&ticket, Timestamp(NOW * 1000)).unwrap();
    let Ok(Progress::Continue(_, proof)) = acceptor(&keytab).accept(&request, NOW) else {
        panic!("the ticket is refused");
    };
    let (mut later, _) = Attempt::new(&ticket, Timestamp(NOW * 1000 + 1)).unwrap();
    assert!(later.check_proof(&proof).unwrap_err().to_string().contains("cannot prove"));
}
