//! Bitnami's variables for SASL users, which become login modules and initial SCRAM users.
//!
//! The image gives every account the password `bitnami` unless it is told another. Everyone knows
//! that password, so here an account gets it only if the node could not work without that account,
//! and then with a warning.

use std::path::Path;

use anyhow::{Context, ensure};

use super::image_default;
use crate::config::listeners::ListenerUse;
use crate::config::setting::split_list;
use crate::config::sources::images::as_java_reads;
use crate::config::sources::jaas_file::{PLAIN_MODULE, SCRAM_MODULE, jaas_setting};
use crate::config::sources::{Origin, Sources};
use crate::config::table::*;

const DEFAULT_MECHANISMS: &str = "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512";
const DEFAULT_PASSWORD: &str = "bitnami";
const INITIAL_USERS: &str = "sasl.scram.initial.users";
const CONTROLLER_MECHANISM: &str = "sasl.mechanism.controller.protocol";
const INTER_BROKER_MECHANISM: &str = "sasl.mechanism.inter.broker.protocol";

/// The variables that give the accounts of one kind of caller.
struct Variables {
    users: &'static str,
    passwords: &'static str,
    default_user: &'static str,
    /// What separates several users, and their passwords.
    separators: &'static [char],
}

const CLIENTS: Variables = Variables {
    users: "KAFKA_CLIENT_USERS",
    passwords: "KAFKA_CLIENT_PASSWORDS",
    default_user: "user",
    separators: &[',', ';', ' '],
};
const BROKERS: Variables = Variables {
    users: "KAFKA_INTER_BROKER_USER",
    passwords: "KAFKA_INTER_BROKER_PASSWORD",
    default_user: "user",
    separators: &[],
};
const CONTROLLERS: Variables = Variables {
    users: "KAFKA_CONTROLLER_USER",
    passwords: "KAFKA_CONTROLLER_PASSWORD",
    default_user: "controller_user",
    separators: &[],
};

#[derive(Clone)]
struct Account {
    user: String,
    password: String,
}

impl Sources {
    pub(super) fn imply_bitnamis_logins(&mut self) -> anyhow::Result<()> {
        let mut listeners = self.listeners();
        listeners.retain(|it| it.protocol.has_sasl);
        // A node that is only a controller creates the SCRAM users for the brokers' listeners.
        if listeners.is_empty() && self.has_role("broker") {
            let variables = [CLIENTS.users, BROKERS.users, CONTROLLERS.users];
            self.warn_if_set(&variables, "no listener of this node uses SASL");
            return Ok(());
        }
        if !listeners.is_empty() {
            self.imply("sasl.enabled.mechanisms", DEFAULT_MECHANISMS, image_default());
        }
        let controller_listener = listeners.iter().find(|it| it.is_for_controllers);
        if let Some((listener, mechanism)) =
            controller_listener.zip(self.value(CONTROLLER_MECHANISM))
        {
            let name = format!("listener.name.{}.sasl.enabled.mechanisms", listener.name);
            self.imply(&name.to_ascii_lowercase(), &mechanism, image_default());
        }

        let has_mounted_file = self.bitnamis_jaas_file().is_some();
        let has_file = has_mounted_file
            || self.named_jaas_file().is_some_and(|path| self.files.exists(Path::new(&path)));
        let has_own_logins = has_file
            || self.given.keys().any(|it| it.ends_with("sasl.jaas.config") || it == INITIAL_USERS);
        let inter_broker_listener =
            self.named_inter_broker_listener().unwrap_or("INTERNAL".to_owned());
        let is_inter_broker =
            |it: &ListenerUse| it.name.eq_ignore_ascii_case(&inter_broker_listener);
        let needs_default = |is_used: bool| is_used && !has_own_logins;
        let has_peers = self.has_peers();
        let serves_clients = listeners.iter().any(|it| !it.is_for_controllers);
        let clients = self.accounts(&CLIENTS, needs_default(serves_clients))?;
        let calls_brokers = has_peers && listeners.iter().any(is_inter_broker);
        let broker = self.accounts(&BROKERS, needs_default(calls_brokers))?;
        let calls_controllers = has_peers && controller_listener.is_some();
        let controller = self.accounts(&CONTROLLERS, needs_default(calls_controllers))?;

        for listener in listeners.iter().filter(|_| !has_mounted_file) {
            let (own, admitted) = if listener.is_for_controllers {
                (controller.first(), controller.clone())
            } else if is_inter_broker(listener) {
                (broker.first(), [&clients[..], &broker].concat())
            } else {
                (None, clients.clone())
            };
            if !admitted.is_empty() || !has_own_logins {
                self.imply_login_modules(&listener.name, own, &admitted);
            }
        }

        self.imply_scram_users_among(clients, broker, controller)
    }

    /// For a mounted `server.properties`, which has the login modules.
    pub(super) fn imply_bitnamis_scram_users(&mut self) -> anyhow::Result<()> {
        let clients = self.accounts(&CLIENTS, false)?;
        let broker = self.accounts(&BROKERS, false)?;
        let controller = self.accounts(&CONTROLLERS, false)?;
        self.imply_scram_users_among(clients, broker, controller)
    }

    fn imply_scram_users_among(
        &mut self,
        clients: Vec<Account>,
        broker: Vec<Account>,
        controller: Vec<Account>,
    ) -> anyhow::Result<()> {
        let is_scram = |name: &str| self.value(name).map(|it| it.contains("SCRAM"));
        let mut scram_users = Vec::new();
        if is_scram("sasl.enabled.mechanisms").unwrap_or(true) {
            scram_users.extend(clients);
        }
        for (mechanism, accounts) in
            [(INTER_BROKER_MECHANISM, broker), (CONTROLLER_MECHANISM, controller)]
        {
            if is_scram(mechanism) == Some(true) {
                scram_users.extend(accounts);
            }
        }
        self.imply_scram_users(&scram_users)
    }

    /// The accounts that these variables give. If they are unset, the image's default applies only
    /// where it `is_needed`.
    fn accounts(&mut self, variables: &Variables, is_needed: bool) -> anyhow::Result<Vec<Account>> {
        let users = self.variable(variables.users);
        let passwords = self.variable(variables.passwords);
        if users.is_none() && passwords.is_none() && !is_needed {
            return Ok(Vec::new());
        }
        // Compose and Helm turn a variable that nobody defined into an empty one.
        ensure!(
            passwords.is_some() || !self.environment.contains_key(variables.passwords),
            "${} is empty; give it a password",
            variables.passwords
        );
        let split = |list: &str| {
            let items = list.split(variables.separators).filter(|item| !item.is_empty());
            items.map(as_java_reads).collect::<anyhow::Result<Vec<_>>>()
        };
        let has_default_password = passwords.is_none();
        let users = split(users.unwrap_or(variables.default_user))
            .with_context(|| format!("bad ${}", variables.users))?;
        let passwords = split(passwords.unwrap_or(DEFAULT_PASSWORD))
            .with_context(|| format!("bad ${}", variables.passwords))?;
        ensure!(
            users.len() == passwords.len(),
            "${} must have one password for each user in ${}",
            variables.passwords,
            variables.users
        );
        if has_default_password {
            self.warnings.push(format!(
                "an account has the default password of Bitnami's image, which everyone knows; set \
                 ${}",
                variables.passwords
            ));
        }
        let accounts = users.into_iter().zip(passwords);
        Ok(accounts.map(|(user, password)| Account { user, password }).collect())
    }

    /// This node logs in to the same listener of other nodes as `own`.
    fn imply_login_modules(&mut self, listener: &str, own: Option<&Account>, admitted: &[Account]) {
        let quoted =
            |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
        let own = own.map_or(String::new(), |Account { user, password }| {
            format!("username={} password={}", quoted(user), quoted(password))
        });
        let users = admitted.iter().map(|Account { user, password }| {
            format!("{}={}", quoted(&format!("user_{user}")), quoted(password))
        });
        let users = Vec::from_iter(users).join(" ");
        for mechanism in self.mechanisms_of(listener) {
            let config = match mechanism.as_str() {
                "PLAIN" => format!("{PLAIN_MODULE} required {own} {users};"),
                "SCRAM-SHA-256" | "SCRAM-SHA-512" => format!("{SCRAM_MODULE} required {own};"),
                _ => continue,
            };
            let origin = Origin::Other("Bitnami's variables for users".to_owned());
            self.imply(&jaas_setting(listener, &mechanism), &config, origin);
        }
    }

    fn imply_scram_users(&mut self, accounts: &[Account]) -> anyhow::Result<()> {
        let mut items = Vec::new();
        for Account { user, password } in accounts {
            ensure!(
                !user.contains([',', ':']) && !password.contains(','),
                "the initial SCRAM user {user:?} can have no comma or colon in its name, and no \
                 comma in its password; choose others"
            );
            items.push(format!("{user}:{password}"));
        }
        self.imply(INITIAL_USERS, &items.join(","), Origin::Variable(CLIENTS.users.to_owned()));
        Ok(())
    }

    fn has_role(&self, role: &str) -> bool {
        self.value(PROCESS_ROLES.name()).is_none_or(|roles| roles.contains(role))
    }

    fn has_peers(&self) -> bool {
        let lists = [CONTROLLER_QUORUM_VOTERS, CONTROLLER_QUORUM_BOOTSTRAP_SERVERS];
        let mut lists = lists.iter().filter_map(|key| self.value(key.name()));
        !self.has_role("broker")
            || !self.has_role("controller")
            || lists.any(|list| split_list(&list).count() > 1)
    }
}
