//! A listener's side of a GSSAPI login. It needs only the keytab, and never calls the KDC.
//!
//! Invariant: a user is named only after the client has shown a current ticket for this node's
//! principal, with an authenticator that is fresh, and has signed its choice with their key.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, ensure};
use parking_lot::Mutex;
use picky_krb::constants::gss_api::{AP_REP_TOKEN_ID, AP_REQ_TOKEN_ID};
use picky_krb::constants::key_usages::{AP_REP_ENC, AP_REQ_AUTHENTICATOR, TICKET_REP};
use picky_krb::constants::types::AP_REP_MSG_TYPE;
use picky_krb::data_types::{
    Authenticator, AuthenticatorInner, EncApRepPart, EncApRepPartInner, EncTicketPart,
    EncTicketPartInner, TicketInner,
};
use picky_krb::messages::{ApRep, ApRepInner, ApReq, ApReqInner};

use super::context::{Context, Side};
use super::key::{Key, encryption_type_of};
use super::keytab;
use super::krb5_conf::Krb5Conf;
use super::name::Name;
use super::replay::ReplayCache;
use super::rules::Rules;
use super::wire::*;
use crate::config::{AcceptorConfig, Mechanism};
use crate::security::Refused;

/// Active Directory's largest tickets have 48,000 bytes.
const MAX_TOKEN_BYTES: usize = 64 << 10;
/// A postdated ticket has this flag until the KDC has validated it.
const INVALID_FLAG: u32 = 1 << 24;

pub(in crate::security) struct Acceptor {
    principal: Name,
    /// It is read at each login, so that new keys need no restart.
    keytab: PathBuf,
    rules: Rules,
    clock_skew_seconds: i64,
    /// All listeners share it, since they may share a principal.
    replays: Arc<Mutex<ReplayCache>>,
}

/// A login whose ticket has been accepted.
pub(in crate::security) struct Negotiation {
    user: String,
    context: Context,
    has_offered: bool,
}

pub(in crate::security) enum Progress {
    /// Send these bytes, and expect another message.
    Continue(Box<Negotiation>, Vec<u8>),
    Done {
        user: String,
    },
}

impl Acceptor {
    /// Reads `krb5.conf` and checks the keytab, so it blocks.
    pub(in crate::security) fn load(
        config: AcceptorConfig,
        replays: Arc<Mutex<ReplayCache>>,
    ) -> anyhow::Result<Self> {
        Self::new(config, &Krb5Conf::load()?, replays)
    }

    pub(super) fn new(
        config: AcceptorConfig,
        conf: &Krb5Conf,
        replays: Arc<Mutex<ReplayCache>>,
    ) -> anyhow::Result<Self> {
        let principal = Name::parse(&config.keytab.principal, conf.default_realm())?;
        keytab::read(&config.keytab.path, &principal)?;
        Ok(Self {
            rules: Rules::parse(&config.rules, conf.default_realm().unwrap_or(&principal.realm))?,
            principal,
            keytab: config.keytab.path,
            clock_skew_seconds: conf.clock_skew_seconds(),
            replays,
        })
    }

    /// The user that this node's own principal logs in as.
    pub(in crate::security) fn own_user(&self) -> Option<String> {
        self.rules.short_name(&self.principal).ok()
    }

    /// Answers a client's first message. It reads the keytab, so it blocks.
    pub(in crate::security) fn accept(&self, token: &[u8], now: i64) -> Result<Progress, Refused> {
        let opened = || {
            ensure!(token.len() <= MAX_TOKEN_BYTES, "the Kerberos token is larger than 64 KiB");
            let request = unframe::<ApReq>(AP_REQ_TOKEN_ID, token)?.0;
            Ok((self.open_ticket(&request.ticket.0.0)?, request))
        };
        let (ticket, request) = opened().map_err(|error| refused(None, &error))?;
        let client = Name::from_wire(&ticket.cname, &ticket.crealm);
        self.admit(&client, &ticket, &request, now)
            .map_err(|error| refused(Some(&client.to_string()), &error))
    }

    fn open_ticket(&self, ticket: &TicketInner) -> anyhow::Result<EncTicketPartInner> {
        let (service, own) = (Name::from_wire(&ticket.sname, &ticket.realm), &self.principal);
        ensure!(
            service == *own,
            "the ticket is for {service}, but this listener is {own}; check the host name that the \
             client uses, and its sasl.kerberos.service.name"
        );
        let encryption_type = encryption_type_of(&ticket.enc_part)?;
        let keys = keytab::read(&self.keytab, own)?;
        // Every version is tried, because keytabs from Active Directory often have wrong numbers.
        let mut fitting = keys.iter().filter(|it| it.key.encryption_type() == encryption_type);
        let opened = fitting.find_map(|it| it.key.decrypt(TICKET_REP, &ticket.enc_part));
        let opened = opened.with_context(|| {
            let version = ticket.enc_part.kvno.0.as_ref().map_or(0, |it| number(it));
            format!(
                "no key in the keytab opens the ticket, which has key version {version}; the \
                 keytab's newest is {}",
                keys[0].version
            )
        })?;
        Ok(decode::<EncTicketPart>(&opened)?.0)
    }

    /// The checks of RFC 4120, 3.2.3.
    fn admit(
        &self,
        client: &Name,
        ticket: &EncTicketPartInner,
        request: &ApReqInner,
        now: i64,
    ) -> anyhow::Result<Progress> {
        let skew = self.clock_skew_seconds;
        let start = ticket.starttime.0.as_ref().map_or(&ticket.auth_time.0, |start| &start.0);
        ensure!(
            seconds(start)? <= now + skew && !has_flag(&ticket.flags, INVALID_FLAG),
            "the ticket is not valid yet"
        );
        ensure!(now - skew <= seconds(&ticket.endtime)?, "the ticket has expired");

        let session_key = Key::from_wire(&ticket.key)?;
        let opened = session_key.decrypt(AP_REQ_AUTHENTICATOR, &request.authenticator);
        let opened = opened.context("the client does not have the ticket's session key")?;
        let authenticator = decode::<Authenticator>(&opened)?.0;
        ensure!(
            Name::from_wire(&authenticator.cname, &authenticator.crealm) == *client,
            "the ticket was issued to another principal"
        );
        let sent_at = seconds(&authenticator.ctime)?;
        let offset = (sent_at - now).abs();
        ensure!(
            offset <= skew,
            "the client's clock is {offset} s from this node's, and {skew} s are allowed"
        );

        let user = self.rules.short_name(client)?;
        self.replays.lock().admit(client, &request.authenticator.cipher, sent_at + skew, now)?;
        Negotiation::begin(user, session_key, authenticator)
    }
}

impl Negotiation {
    fn begin(
        user: String,
        session_key: Key,
        authenticator: AuthenticatorInner,
    ) -> anyhow::Result<Progress> {
        let checksum =
            authenticator.cksum.0.filter(|it| number(&it.cksumtype) == GSS_CHECKSUM_TYPE);
        let flags = checksum.and_then(|it| it.checksum.get(GSS_FLAGS_OFFSET).copied());
        let flags = flags.context("the authenticator was not made for GSSAPI")?;
        let subkey = authenticator.subkey.0.map(|key| Key::from_wire(&key)).transpose()?;
        let mut context = Context {
            side: Side::Acceptor,
            key: subkey.unwrap_or_else(|| session_key.clone()),
            is_acceptors_key: false,
            // Unless the acceptor says otherwise, it counts from the initiator's number.
            sequence: authenticator.seq_number.0.map_or(0, |it| number(&it)),
        };
        if flags & GSS_MUTUAL_FLAG == 0 {
            return Box::new(Self { user, context, has_offered: false }).offer();
        }

        // With a key of the acceptor's choice, the client's last message cannot be a recorded one.
        (context.key, context.is_acceptors_key) = (context.key.fresh(), true);
        let proof = EncApRepPart::from(EncApRepPartInner {
            ctime: authenticator.ctime.0.into(),
            cusec: authenticator.cusec.0.into(),
            subkey: present(context.key.to_wire()),
            seq_number: present(integer(context.sequence)),
        });
        let reply = ApRep::from(ApRepInner {
            pvno: integer(PROTOCOL_VERSION).into(),
            msg_type: integer(AP_REP_MSG_TYPE.into()).into(),
            enc_part: session_key.encrypt(AP_REP_ENC, &proof)?.into(),
        });
        let negotiation = Box::new(Self { user, context, has_offered: false });
        Ok(Progress::Continue(negotiation, frame(AP_REP_TOKEN_ID, &reply)?))
    }

    fn offer(mut self: Box<Self>) -> anyhow::Result<Progress> {
        self.has_offered = true;
        let offer = self.context.no_security_layer()?;
        Ok(Progress::Continue(self, offer))
    }

    /// Answers a client's later message: the empty one that follows the acceptor's proof, or its
    /// choice.
    pub(in crate::security) fn step(self: Box<Self>, message: &[u8]) -> Result<Progress, Refused> {
        let user = self.user.clone();
        let progress = if self.has_offered {
            self.context
                .check_no_security_layer(message)
                .map(|()| Progress::Done { user: self.user })
        } else {
            self.offer()
        };
        progress.map_err(|error| refused(Some(&user), &error))
    }
}

fn refused(user: Option<&str>, error: &anyhow::Error) -> Refused {
    Refused::discreetly(Mechanism::Gssapi, user, &format!("{error:#}"))
}
