//! Conversions to and from the ASN.1 values of Kerberos's messages, and GSSAPI's frame around them.

use anyhow::{Context, anyhow, ensure};
use chrono::{DateTime, Datelike, NaiveDate, Timelike};
use picky_asn1::bit_string::BitString;
use picky_asn1::date::GeneralizedTime;
use picky_asn1::wrapper::{IntegerAsn1, Optional};
use picky_krb::data_types::{KerberosFlags, KerberosTime};
use pkcs8::der::asn1::AnyRef;
use pkcs8::der::{Decode, Encode, Tag, TagNumber};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) const PROTOCOL_VERSION: u32 = 5;
/// The type of the authenticator's checksum field in which GSSAPI puts its flags (RFC 4121, 4.1.1).
pub(super) const GSS_CHECKSUM_TYPE: u32 = 0x8003;
pub(super) const GSS_FLAGS_OFFSET: usize = 20;
pub(super) const GSS_MUTUAL_FLAG: u8 = 2;

const FRAME_TAG: Tag = Tag::Application { constructed: true, number: TagNumber(0) };
/// 1.2.840.113554.1.2.2, in DER.
const KERBEROS_OID: [u8; 11] = [6, 9, 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x12, 1, 2, 2];

pub(super) fn encode(message: &impl Serialize) -> anyhow::Result<Vec<u8>> {
    picky_asn1_der::to_vec(message).map_err(|_| anyhow!("cannot encode a Kerberos message"))
}

/// The decoder's own error is dropped, since it may quote decrypted bytes.
pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> anyhow::Result<T> {
    picky_asn1_der::from_bytes(bytes)
        .map_err(|_| anyhow!("a Kerberos message is malformed, or has a name that is not ASCII"))
}

/// The token that carries `message` from one side of GSSAPI to the other.
pub(super) fn frame(token_id: [u8; 2], message: &impl Serialize) -> anyhow::Result<Vec<u8>> {
    let content = [&KERBEROS_OID[..], &token_id, &encode(message)?].concat();
    Ok(AnyRef::new(FRAME_TAG, &content)?.to_der()?)
}

pub(super) fn unframe<T: DeserializeOwned>(token_id: [u8; 2], token: &[u8]) -> anyhow::Result<T> {
    let content =
        AnyRef::from_der(token).ok().and_then(|it| it.value().strip_prefix(&KERBEROS_OID));
    let content = content.context("the message is not a Kerberos token")?;
    ensure!(content.starts_with(&token_id), "the Kerberos token is of the wrong kind");
    decode(&content[token_id.len()..])
}

pub(super) fn integer(number: u32) -> IntegerAsn1 {
    let bytes = u64::from(number).to_be_bytes();
    // DER allows a leading zero only where the number would otherwise be negative.
    let length = (u32::BITS - number.leading_zeros()) as usize / 8 + 1;
    IntegerAsn1(bytes[bytes.len() - length..].to_vec())
}

/// The low 32 bits, which is all that Kerberos's numbers have.
pub(super) fn number(integer: &IntegerAsn1) -> u32 {
    integer.0.iter().fold(0, |number, &byte| (number << 8) | u32::from(byte))
}

pub(super) fn time(seconds: i64) -> anyhow::Result<KerberosTime> {
    let converted = DateTime::from_timestamp(seconds, 0).and_then(|at| {
        let [month, day, hour, minute, second] =
            [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(|part| part as u8);
        GeneralizedTime::new(at.year().try_into().ok()?, month, day, hour, minute, second)
    });
    Ok(converted.context("the clock is out of range")?.into())
}

pub(super) fn seconds(time: &KerberosTime) -> anyhow::Result<i64> {
    let day = NaiveDate::from_ymd_opt(time.year().into(), time.month().into(), time.day().into());
    let at = day.and_then(|day| {
        day.and_hms_opt(time.hour().into(), time.minute().into(), time.second().into())
    });
    Ok(at.context("a Kerberos message has an impossible date")?.and_utc().timestamp())
}

/// Kerberos counts its flags from the highest bit.
pub(super) fn flags(bits: u32) -> KerberosFlags {
    BitString::with_bytes(bits.to_be_bytes()).into()
}

pub(super) fn has_flag(flags: &KerberosFlags, bit: u32) -> bool {
    let payload = flags.as_bytes().get(1..).and_then(|payload| payload.first_chunk());
    payload.is_some_and(|&bits| u32::from_be_bytes(bits) & bit != 0)
}

pub(super) fn present<T, Tagged: From<T>>(value: T) -> Optional<Option<Tagged>> {
    Optional(Some(value.into()))
}

pub(super) fn absent<Tagged>() -> Optional<Option<Tagged>> {
    Optional(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_is_as_short_as_it_can_be_and_never_negative() {
        let expected: [(u32, &[u8]); 4] =
            [(0, &[0]), (127, &[127]), (128, &[0, 128]), (u32::MAX, &[0, 255, 255, 255, 255])];
        for (value, bytes) in expected {
            assert_eq!(integer(value).0, bytes);
            assert_eq!(number(&integer(value)), value);
        }
    }
}
