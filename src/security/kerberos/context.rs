//! The two signed messages that end a GSSAPI login: the acceptor's offer of security layers, and
//! the initiator's choice (RFC 4752, 3.3). Each is a Wrap token (RFC 4121, 4.2.6.2).
//!
//! Kafka uses no security layer, and leaves encryption to TLS.

use anyhow::{Context as _, ensure};
use picky_krb::constants::key_usages::{ACCEPTOR_SEAL, INITIATOR_SEAL};
use subtle::ConstantTimeEq;

use super::key::Key;

const TOKEN_ID: [u8; 2] = [5, 4];
const SENT_BY_ACCEPTOR: u8 = 1;
const USES_ACCEPTORS_KEY: u8 = 4;
const HEADER_BYTES: usize = 16;
const SIGNATURE_BYTES: u8 = 12;
const NO_SECURITY_LAYER: u8 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Initiator,
    Acceptor,
}

/// What the two sides share once a ticket is accepted.
pub(super) struct Context {
    pub(super) side: Side,
    pub(super) key: Key,
    pub(super) is_acceptors_key: bool,
    /// The sequence number that the other side expects.
    pub(super) sequence: u32,
}

impl Context {
    /// The message "no security layer", which serves as the offer and as the choice.
    pub(super) fn no_security_layer(&self) -> anyhow::Result<Vec<u8>> {
        let message = [NO_SECURITY_LAYER, 0, 0, 0];
        let mut header = [0; HEADER_BYTES];
        header[..2].copy_from_slice(&TOKEN_ID);
        if self.side == Side::Acceptor {
            header[2] |= SENT_BY_ACCEPTOR;
        }
        if self.is_acceptors_key {
            header[2] |= USES_ACCEPTORS_KEY;
        }
        header[3] = 0xff;
        header[5] = SIGNATURE_BYTES;
        header[8..].copy_from_slice(&u64::from(self.sequence).to_be_bytes());
        Ok([&header[..], &message, &self.signature(self.side, header, &message)?].concat())
    }

    /// Fails unless the other side has signed `token`, and does without a security layer. Like
    /// Kafka, this ignores the authorization id that may follow.
    pub(super) fn check_no_security_layer(&self, token: &[u8]) -> anyhow::Result<()> {
        let malformed = "the message about security layers is malformed";
        let (header, body) = token.split_first_chunk::<HEADER_BYTES>().context(malformed)?;
        ensure!(header.starts_with(&TOKEN_ID) && body.len() > SIGNATURE_BYTES.into(), malformed);
        // Windows rotates the body, to put the signature first.
        let rotation = usize::from(u16::from_be_bytes([header[6], header[7]])) % body.len();
        let body = [&body[rotation..], &body[..rotation]].concat();
        let (message, signature) = body.split_at(body.len() - usize::from(SIGNATURE_BYTES));

        let sender = if self.side == Side::Acceptor { Side::Initiator } else { Side::Acceptor };
        ensure!(
            bool::from(self.signature(sender, *header, message)?.ct_eq(signature)),
            "the message about security layers has a wrong signature"
        );
        ensure!(
            message[0] & NO_SECURITY_LAYER != 0,
            "the other side wants a SASL security layer; use SASL_SSL for encryption"
        );
        Ok(())
    }

    /// Each side signs with a key usage of its own, so a message cannot be sent back to its sender.
    fn signature(
        &self,
        sender: Side,
        mut header: [u8; HEADER_BYTES],
        message: &[u8],
    ) -> anyhow::Result<Vec<u8>> {
        // The signature's length and the rotation are not signed.
        header[4..8].fill(0);
        let usage = if sender == Side::Acceptor { ACCEPTOR_SEAL } else { INITIATOR_SEAL };
        self.key.sign(usage, &[message, &header].concat())
    }
}
