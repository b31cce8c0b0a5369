//! Reads the ticket-granting ticket from the file that `kinit` writes (a credential cache).

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use super::kdc::Ticket;
use super::key::Key;
use super::name::Name;
use super::wire::decode;
use crate::security::fields::Fields;
use crate::security::keystore::read_file;

const MAGIC: [u8; 2] = [5, 4];

/// `given` is the JAAS option `ticketCache`.
pub(super) fn locate(given: Option<String>) -> anyhow::Result<PathBuf> {
    let Some(name) = given.or_else(|| std::env::var("KRB5CCNAME").ok()) else {
        return Ok(format!("/tmp/krb5cc_{}", rustix::process::getuid().as_raw()).into());
    };
    let path = name.strip_prefix("FILE:").unwrap_or(&name);
    ensure!(
        path.starts_with('/') || !path.contains(':'),
        "the ticket cache {name} is not a file; run kinit and klamm with KRB5CCNAME=FILE:PATH"
    );
    Ok(path.into())
}

/// It blocks.
pub(super) fn read(path: &Path) -> anyhow::Result<Ticket> {
    let ticket = read_file(path).and_then(|bytes| granting_ticket(&bytes));
    ticket.with_context(|| format!("run kinit: cannot use the ticket cache {}", path.display()))
}

pub(super) fn granting_ticket(file: &[u8]) -> anyhow::Result<Ticket> {
    let mut fields = Fields(file.strip_prefix(&MAGIC).context("it is not a ticket cache")?);
    let _header = fields.short_field()?;
    let owner = name(&mut fields)?;
    let wanted = Name::ticket_granting(&owner.realm, &owner.realm);
    while !fields.0.is_empty() {
        let (client, service) = (name(&mut fields)?, name(&mut fields)?);
        let (encryption_type, key) = (fields.u16()?, fields.long_field()?);
        let _login_and_start_time = fields.bytes(8)?;
        let ends_at = fields.u32()?.into();
        let _renewal_time_and_flags = fields.bytes(9)?;
        for _addresses_then_authorization_data in 0..2 {
            for _ in 0..fields.u32()? {
                let _type_and_value = (fields.u16()?, fields.long_field()?);
            }
        }
        let (sealed, _second_ticket) = (fields.long_field()?, fields.long_field()?);
        if service == wanted {
            let session_key = Key::new(encryption_type.into(), key)?;
            return Ok(Ticket { client, sealed: decode(sealed)?, session_key, ends_at });
        }
    }
    bail!("it has no ticket for {wanted}")
}

fn name(fields: &mut Fields<'_>) -> anyhow::Result<Name> {
    let (_name_type, count) = (fields.u32()?, fields.u32()?);
    let mut text = || anyhow::Ok(String::from_utf8_lossy(fields.long_field()?).into_owned());
    let realm = text()?;
    Ok(Name { components: (0..count).map(|_| text()).collect::<Result<_, _>>()?, realm })
}
