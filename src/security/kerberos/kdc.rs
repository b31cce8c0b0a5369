//! Gets tickets from a key distribution centre (KDC), over TCP (RFC 4120, 3.1 and 3.3).
//!
//! Invariant: a reply counts only if its encrypted part opens with the caller's key, and repeats
//! the request's nonce and service.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use picky_asn1::wrapper::{Asn1SequenceOf, OctetStringAsn1};
use picky_krb::constants::key_usages::{
    AP_REQ_AUTHENTICATOR, AS_REP_ENC, AS_REQ_TIMESTAMP, TGS_REP_ENC_SESSION_KEY,
    TGS_REQ_PA_DATA_AP_REQ_AUTHENTICATOR, TGS_REQ_PA_DATA_AP_REQ_AUTHENTICATOR_CKSUM,
};
use picky_krb::constants::types::{AP_REQ_MSG_TYPE, AS_REQ_MSG_TYPE, TGS_REQ_MSG_TYPE};
use picky_krb::data_types::{
    self, Authenticator, AuthenticatorInner, Checksum, PaData, PaEncTsEnc,
};
use picky_krb::messages::{
    ApReq, ApReqInner, AsRep, AsReq, EncAsRepPart, EncTgsRepPart, KdcRep, KdcReq, KdcReqBody,
    KrbError, TgsRep, TgsReq,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::key::{ENCRYPTION_TYPE_NAMES, ENCRYPTION_TYPES, Key};
use super::keytab::VersionedKey;
use super::krb5_conf::Krb5Conf;
use super::name::Name;
use super::wire::*;
use crate::base::env::Env;
use crate::base::types::{Address, Timestamp};
use crate::security::random_bytes;

/// For one request to one KDC. The next KDC is then tried.
const KDC_TIMEOUT: Duration = Duration::from_secs(3);
/// The error that is about one KDC and not about the request, so that another KDC may answer.
const SERVICE_UNAVAILABLE: u32 = 29;
const MAX_REPLY_BYTES: u32 = 1 << 20;
/// The KDC shortens this to what its policy allows.
const REQUESTED_LIFETIME_SECONDS: i64 = 24 * 3600;
const PA_TGS_REQUEST: u32 = 1;
const PA_ENCRYPTED_TIMESTAMP: u32 = 2;
const MUTUAL_REQUIRED_OPTION: u32 = 1 << 29;

/// A ticket, with what its holder knows about it.
pub(super) struct Ticket {
    pub(super) client: Name,
    /// Only the service can open this.
    pub(super) sealed: data_types::Ticket,
    pub(super) session_key: Key,
    pub(super) ends_at: i64,
}

impl Ticket {
    pub(super) fn authenticator(
        &self,
        now: Timestamp,
        checksum: Checksum,
    ) -> anyhow::Result<AuthenticatorInner> {
        let (cname, crealm) = self.client.to_wire()?;
        Ok(AuthenticatorInner {
            authenticator_vno: integer(PROTOCOL_VERSION).into(),
            crealm: crealm.into(),
            cname: cname.into(),
            cksum: present(checksum),
            cusec: integer(microseconds(now)).into(),
            ctime: time(now.0 / 1000)?.into(),
            subkey: absent(),
            seq_number: absent(),
            authorization_data: absent(),
        })
    }

    /// The request that presents this ticket to its service. `usage` differs if that is the KDC,
    /// which alone is not asked to prove its identity.
    pub(super) fn present(
        &self,
        usage: i32,
        authenticator: AuthenticatorInner,
    ) -> anyhow::Result<ApReq> {
        let options = if usage == AP_REQ_AUTHENTICATOR { MUTUAL_REQUIRED_OPTION } else { 0 };
        let authenticator = self.session_key.encrypt(usage, &Authenticator::from(authenticator))?;
        Ok(ApReq::from(ApReqInner {
            pvno: integer(PROTOCOL_VERSION).into(),
            msg_type: integer(AP_REQ_MSG_TYPE.into()).into(),
            ap_options: flags(options).into(),
            ticket: self.sealed.clone().into(),
            authenticator: authenticator.into(),
        }))
    }
}

pub(super) struct Kdc<'a> {
    pub(super) env: &'a Env,
    pub(super) conf: &'a Krb5Conf,
}

impl Kdc<'_> {
    /// Gets a ticket-granting ticket with the keys from a keytab.
    pub(super) async fn log_in(
        &self,
        client: &Name,
        keys: &[VersionedKey],
    ) -> anyhow::Result<Ticket> {
        let (now, key) = (self.env.wall_clock(), &keys[0].key);
        let service = Name::ticket_granting(&client.realm, &client.realm);
        let mut body = request_body(&service, now)?;
        body.cname = present(client.to_wire()?.0);
        // The KDC encrypts its reply with the first of these that the client has a key of.
        let is_in_keytab = |&it: &u32| keys.iter().any(|own| own.key.encryption_type() == it);
        let types = ENCRYPTION_TYPES.into_iter().filter(is_in_keytab).map(integer);
        body.etype = Asn1SequenceOf(types.collect()).into();

        // Most KDCs require this proof of the key (pre-authentication), and the others accept it.
        let timestamp = PaEncTsEnc {
            patimestamp: time(now.0 / 1000)?.into(),
            pausec: present(integer(microseconds(now))),
        };
        let proof = encode(&key.encrypt(AS_REQ_TIMESTAMP, &timestamp)?)?;
        let request = AsReq::from(request(AS_REQ_MSG_TYPE, PA_ENCRYPTED_TIMESTAMP, proof, &body));
        let ticket = async {
            let reply = self.call::<AsRep>(&service.realm, &request).await?.0;
            let opened = keys.iter().find_map(|it| it.key.decrypt(AS_REP_ENC, &reply.enc_part));
            ticket_from(reply, &opened.context(WRONG_KEY)?, &body, &service)
        };
        ticket.await.with_context(|| format!("cannot log in to Kerberos as {client}"))
    }

    /// Trades a ticket-granting ticket for a ticket for `service`.
    pub(super) async fn ticket_for(
        &self,
        service: &Name,
        granting: &Ticket,
    ) -> anyhow::Result<Ticket> {
        let (now, key) = (self.env.wall_clock(), &granting.session_key);
        let body = request_body(service, now)?;
        let checksum = key.checksum(TGS_REQ_PA_DATA_AP_REQ_AUTHENTICATOR_CKSUM, &encode(&body)?)?;
        let authenticator = granting.authenticator(now, checksum)?;
        let proof =
            encode(&granting.present(TGS_REQ_PA_DATA_AP_REQ_AUTHENTICATOR, authenticator)?)?;
        let request = TgsReq::from(request(TGS_REQ_MSG_TYPE, PA_TGS_REQUEST, proof, &body));
        let ticket = async {
            let reply = self.call::<TgsRep>(&service.realm, &request).await?.0;
            let opened = key.decrypt(TGS_REP_ENC_SESSION_KEY, &reply.enc_part);
            ticket_from(reply, &opened.context("the KDC's reply has a wrong key")?, &body, service)
        };
        ticket.await.with_context(|| format!("cannot get a Kerberos ticket for {service}"))
    }

    /// Asks the realm's KDCs in turn, until one answers.
    async fn call<Reply: DeserializeOwned>(
        &self,
        realm: &str,
        request: &impl Serialize,
    ) -> anyhow::Result<Reply> {
        let request = encode(request)?;
        let mut failure = anyhow!(
            "krb5.conf names no kdc for {realm} under [realms], and klamm does not ask DNS for one"
        );
        for address in self.conf.kdcs(realm) {
            let answer = timeout(KDC_TIMEOUT, self.exchange(&address, &request)).await;
            match answer.unwrap_or_else(|_| Err(anyhow!("it does not answer"))) {
                Ok(reply) => match decode::<KrbError>(&reply) {
                    Ok(error) if error.0.error_code.0 == SERVICE_UNAVAILABLE => {
                        failure = anyhow!("the KDC {address} is unavailable");
                    }
                    Ok(error) => bail!(explain(error.0.error_code.0)),
                    Err(_) => return decode(&reply),
                },
                Err(error) => failure = error.context(format!("cannot reach the KDC {address}")),
            }
        }
        Err(failure)
    }

    async fn exchange(&self, address: &Address, request: &[u8]) -> anyhow::Result<Vec<u8>> {
        let mut socket = self.env.connect(address).await?;
        socket.writer.write_all(&[&(request.len() as u32).to_be_bytes(), request].concat()).await?;
        socket.writer.flush().await?;
        let length = socket.reader.read_u32().await?;
        ensure!(length <= MAX_REPLY_BYTES, "its answer is not Kerberos");
        let mut reply = Vec::new();
        socket.reader.take(length.into()).read_to_end(&mut reply).await?;
        Ok(reply)
    }
}

fn microseconds(now: Timestamp) -> u32 {
    now.0.rem_euclid(1000) as u32 * 1000
}

/// For nonces and sequence numbers. Some implementations read them as signed, so they stay small.
pub(super) fn random_number() -> u32 {
    u32::from_be_bytes(random_bytes()) >> 2
}

pub(super) fn request_body(service: &Name, now: Timestamp) -> anyhow::Result<KdcReqBody> {
    let (sname, realm) = service.to_wire()?;
    Ok(KdcReqBody {
        kdc_options: flags(0).into(),
        cname: absent(),
        realm: realm.into(),
        sname: present(sname),
        from: absent(),
        till: time(now.0 / 1000 + REQUESTED_LIFETIME_SECONDS)?.into(),
        rtime: absent(),
        nonce: integer(random_number()).into(),
        etype: Asn1SequenceOf(ENCRYPTION_TYPES.map(integer).to_vec()).into(),
        addresses: absent(),
        enc_authorization_data: absent(),
        additional_tickets: absent(),
    })
}

fn request(kind: u8, proof_kind: u32, proof: Vec<u8>, body: &KdcReqBody) -> KdcReq {
    let proof = PaData {
        padata_type: integer(proof_kind).into(),
        padata_data: OctetStringAsn1(proof).into(),
    };
    KdcReq {
        pvno: integer(PROTOCOL_VERSION).into(),
        msg_type: integer(kind.into()).into(),
        padata: present(Asn1SequenceOf(vec![proof])),
        req_body: body.clone().into(),
    }
}

/// `opened` is the decrypted part of `reply`.
pub(super) fn ticket_from(
    reply: KdcRep,
    opened: &[u8],
    request: &KdcReqBody,
    service: &Name,
) -> anyhow::Result<Ticket> {
    // MIT's KDC labels both kinds of reply as the second (RFC 4120, 5.4.2).
    let part = decode::<EncAsRepPart>(opened).map(|part| part.0);
    let part = part.or_else(|_| decode::<EncTgsRepPart>(opened).map(|part| part.0))?;
    ensure!(
        number(&part.nonce) == number(&request.nonce),
        "the KDC's reply is for another request"
    );
    let issued_for = Name::from_wire(&part.sname, &part.srealm);
    ensure!(
        issued_for.to_string().eq_ignore_ascii_case(&service.to_string()),
        "the KDC has sent a ticket for {issued_for}; check [domain_realm] in krb5.conf"
    );
    Ok(Ticket {
        client: Name::from_wire(&reply.cname, &reply.crealm),
        sealed: reply.ticket.0,
        session_key: Key::from_wire(&part.key)?,
        ends_at: seconds(&part.end_time)?,
    })
}

const WRONG_KEY: &str = "the keytab's key is not the KDC's; export the keytab again";

/// The error codes of RFC 4120, 7.5.9.
fn explain(code: u32) -> String {
    let reason = match code {
        6 => "the KDC does not know the principal",
        7 => {
            "the KDC does not know that service; check the host name and sasl.kerberos.service.name"
        }
        14 => return format!("the KDC has no key of {ENCRYPTION_TYPE_NAMES} for it"),
        18 => "the principal is locked or disabled",
        23 => "the principal's password has expired",
        24 | 25 | 31 => WRONG_KEY,
        32 => "the ticket-granting ticket has expired; run kinit",
        37 => "this machine's clock is too far from the KDC's",
        68 => "the KDC does not serve that realm",
        _ => return format!("the KDC refuses with error {code} of RFC 4120"),
    };
    reason.to_owned()
}
