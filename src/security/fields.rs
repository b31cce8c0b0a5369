//! Reads the big-endian numbers, length-prefixed fields and DER sequences of which key files consist.

use anyhow::Context;
use pkcs8::der::Decode;
use pkcs8::der::asn1::AnyRef;

/// The part of a file that has not been read yet.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    pub(super) fn bytes(&mut self, length: usize) -> anyhow::Result<&'a [u8]> {
        self.0.split_off(..length).context("it is cut short or damaged")
    }

    pub(super) fn u16(&mut self) -> anyhow::Result<u16> {
        Ok(u16::from_be_bytes(self.bytes(2)?.try_into()?))
    }

    pub(super) fn u32(&mut self) -> anyhow::Result<u32> {
        Ok(u32::from_be_bytes(self.bytes(4)?.try_into()?))
    }

    /// A field whose length is in the two bytes before it.
    pub(super) fn short_field(&mut self) -> anyhow::Result<&'a [u8]> {
        let length = self.u16()?;
        self.bytes(length.into())
    }

    /// A field whose length is in the four bytes before it.
    pub(super) fn long_field(&mut self) -> anyhow::Result<&'a [u8]> {
        let length = self.u32()?;
        self.bytes(length as usize)
    }
}

/// The members of a DER sequence, if it has exactly `N`.
pub(super) fn sequence<const N: usize>(der: &[u8]) -> Option<[AnyRef<'_>; N]> {
    Vec::from_der(der).ok()?.try_into().ok()
}
