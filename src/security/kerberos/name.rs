//! The name of a Kerberos principal, such as `kafka/host.example.com@EXAMPLE.COM`.

use std::fmt;

use anyhow::{Context, ensure};
use picky_asn1::restricted_string::Ia5String;
use picky_krb::constants::types::{NT_PRINCIPAL, NT_SRV_INST};
use picky_krb::data_types::{KerberosStringAsn1, PrincipalName, Realm};

use super::wire::integer;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    pub(super) components: Vec<String>,
    pub(super) realm: String,
}

impl Name {
    pub(super) fn parse(text: &str, default_realm: Option<&str>) -> anyhow::Result<Self> {
        ensure!(text.is_ascii(), "the principal {text} is not ASCII");
        let (name, realm) = match text.rsplit_once('@') {
            Some(parts) => parts,
            None => default_realm.map(|realm| (text, realm)).with_context(|| {
                format!("the principal {text} has no realm, and krb5.conf has no default_realm")
            })?,
        };
        Ok(Self { components: name.split('/').map(str::to_owned).collect(), realm: realm.into() })
    }

    pub(super) fn service(service: &str, instance: &str, realm: &str) -> Self {
        Self { components: vec![service.to_owned(), instance.to_owned()], realm: realm.to_owned() }
    }

    /// The service of the KDC of `issuer` whose tickets buy other tickets in `realm`.
    pub(super) fn ticket_granting(realm: &str, issuer: &str) -> Self {
        Self::service("krbtgt", realm, issuer)
    }

    pub(super) fn from_wire(name: &PrincipalName, realm: &Realm) -> Self {
        let components = name.name_string.0.iter().map(|it| it.to_string()).collect();
        Self { components, realm: realm.to_string() }
    }

    pub(super) fn to_wire(&self) -> anyhow::Result<(PrincipalName, Realm)> {
        let text = |text: &String| {
            let ascii = Ia5String::from_string(text.clone()).ok();
            ascii.map(KerberosStringAsn1::from).with_context(|| format!("{self} is not ASCII"))
        };
        let components = self.components.iter().map(text).collect::<Result<Vec<_>, _>>()?;
        let kind = if components.len() == 1 { NT_PRINCIPAL } else { NT_SRV_INST };
        let name = PrincipalName {
            name_type: integer(kind.into()).into(),
            name_string: picky_asn1::wrapper::Asn1SequenceOf(components).into(),
        };
        Ok((name, text(&self.realm)?))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A stranger chooses the name in a ticket, and it goes to the log.
        write!(f, "{:.200}@{:.200}", self.components.join("/"), self.realm)
    }
}
