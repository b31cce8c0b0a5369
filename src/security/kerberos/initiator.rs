//! A caller's side of a GSSAPI login, for this node and for the command line.
//!
//! Invariant: the login completes only after the server has proved that it can open the ticket.

use std::sync::Arc;

use anyhow::{Context as _, ensure};
use picky_asn1::wrapper::OctetStringAsn1;
use picky_krb::constants::gss_api::{AP_REP_TOKEN_ID, AP_REQ_TOKEN_ID};
use picky_krb::constants::key_usages::{AP_REP_ENC, AP_REQ_AUTHENTICATOR};
use picky_krb::data_types::{AuthenticatorInner, Checksum, EncApRepPart};
use picky_krb::messages::ApRep;

use super::context::{Context, Side};
use super::kdc::{Ticket, random_number};
use super::key::Key;
use super::tickets::Tickets;
use super::wire::*;
use crate::base::env::Env;
use crate::base::types::Timestamp;
use crate::config::InitiatorConfig;

const GSS_INTEGRITY_FLAG: u8 = 32;
const CHANNEL_BINDING_BYTES: u8 = 16;

#[derive(Clone)]
pub(crate) struct Initiator(Arc<Tickets>);

/// A login whose first message has been made.
pub(crate) struct Attempt {
    session_key: Key,
    authenticator: AuthenticatorInner,
    context: Context,
}

impl Initiator {
    /// Reads Kerberos's files, so it blocks.
    pub(in crate::security) fn load(config: InitiatorConfig) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(Tickets::load(config)?)))
    }

    /// Returns the first message for the server on `host`. This may have to ask the KDC.
    pub(crate) async fn begin(&self, env: &Env, host: &str) -> anyhow::Result<(Attempt, Vec<u8>)> {
        let ticket = self.0.get(env, host).await?;
        Attempt::new(&ticket, env.wall_clock())
    }

    pub(crate) fn was_refused_by(&self, host: &str) {
        self.0.distrust(host);
    }
}

impl Attempt {
    pub(super) fn new(ticket: &Ticket, now: Timestamp) -> anyhow::Result<(Self, Vec<u8>)> {
        // The length of a channel binding, that binding left empty, and the flags, in little-endian.
        let mut options = vec![0; GSS_FLAGS_OFFSET + 4];
        options[0] = CHANNEL_BINDING_BYTES;
        options[GSS_FLAGS_OFFSET] = GSS_MUTUAL_FLAG | GSS_INTEGRITY_FLAG;
        let checksum = Checksum {
            cksumtype: integer(GSS_CHECKSUM_TYPE).into(),
            checksum: OctetStringAsn1(options).into(),
        };
        let context = Context {
            side: Side::Initiator,
            key: ticket.session_key.fresh(),
            is_acceptors_key: false,
            sequence: random_number(),
        };
        let authenticator = AuthenticatorInner {
            subkey: present(context.key.to_wire()),
            seq_number: present(integer(context.sequence)),
            ..ticket.authenticator(now, checksum)?
        };
        let request = ticket.present(AP_REQ_AUTHENTICATOR, authenticator.clone())?;
        let attempt = Self { session_key: ticket.session_key.clone(), authenticator, context };
        Ok((attempt, frame(AP_REQ_TOKEN_ID, &request)?))
    }

    /// Checks the server's answer to the first message.
    pub(crate) fn check_proof(&mut self, token: &[u8]) -> anyhow::Result<()> {
        let impostor = "it cannot prove that it has the service's key";
        let reply = unframe::<ApRep>(AP_REP_TOKEN_ID, token)?.0;
        let opened = self.session_key.decrypt(AP_REP_ENC, &reply.enc_part).context(impostor)?;
        let proof = decode::<EncApRepPart>(&opened)?.0;
        let sent = &self.authenticator;
        ensure!(
            proof.ctime.0 == sent.ctime.0 && number(&proof.cusec) == number(&sent.cusec),
            impostor
        );
        if let Some(key) = proof.subkey.0 {
            (self.context.key, self.context.is_acceptors_key) = (Key::from_wire(&key)?, true);
        }
        Ok(())
    }

    /// Answers the server's offer of security layers with the last message.
    pub(crate) fn choose(self, offer: &[u8]) -> anyhow::Result<Vec<u8>> {
        self.context.check_no_security_layer(offer)?;
        self.context.no_security_layer()
    }
}
