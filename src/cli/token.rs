//! `klamm token`: lists, creates, renews and expires delegation tokens.

use std::time::Duration;

use anyhow::Context;
use serde_json::json;

use super::connect::Options;
use super::output::{Text, list, time};
use super::terminal::Confirmation;
use crate::admin::{Token, parse_duration};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the tokens that this user may see
    List,
    /// Create a token, and print its id and password
    Create {
        /// The user for whom it logs in [default: this one]
        #[arg(long, value_name = "USER")]
        owner: Option<String>,
        /// Another user who may renew it
        #[arg(long, value_name = "USER")]
        renewer: Vec<String>,
        /// How long it can be renewed, such as 12h [default: delegation.token.max.lifetime.ms]
        #[arg(long, value_name = "AGE", value_parser = duration)]
        lifetime: Option<Duration>,
    },
    /// Put off a token's expiry by delegation.token.expiry.time.ms
    Renew {
        #[arg(allow_hyphen_values = true)]
        id: String,
    },
    /// End a token now
    Expire {
        #[arg(allow_hyphen_values = true)]
        id: String,
        #[command(flatten)]
        consent: Confirmation,
    },
}

fn duration(text: &str) -> anyhow::Result<Duration> {
    parse_duration(text)
        .filter(|it| !it.is_zero())
        .context("expected an age such as 30m, 12h or 7d")
}

pub(super) fn run(Arguments { command, options }: Arguments) -> anyhow::Result<()> {
    options.run(async |admin, output| match command {
        Command::List => {
            let tokens = admin.tokens().await?;
            output.show(&tokens, |text| tabulate(&tokens, text))
        }
        Command::Create { owner, renewer, lifetime } => {
            let (token, password) = admin.create_token(owner.as_deref(), renewer, lifetime).await?;
            let mut result = json!(token);
            result["password"] = json!(password);
            output.show(&result, |text| {
                tabulate([&token], text);
                text.line(format_args!("Its password is {password}"));
            })
        }
        Command::Renew { id } => {
            let token = admin.renew_token(&id).await?;
            output.show(&token, |text| tabulate([&token], text))
        }
        Command::Expire { id, consent } => {
            let token = admin.token(&id).await?;
            consent.ask(|text| {
                text.line(format_args!("This ends token {id} of user {}.", token.owner))
            })?;
            admin.expire_token(&token).await?;
            output.show(&json!({ "id": id }), |text| text.line(format_args!("Expired token {id}.")))
        }
    })
}

fn tabulate<'a>(tokens: impl IntoIterator<Item = &'a Token>, text: &mut Text) {
    let rows = tokens.into_iter().map(|it| {
        [
            it.id.clone(),
            it.owner.clone(),
            list(&it.renewers),
            time(it.expires),
            time(it.renewable_until),
        ]
    });
    text.table(["TOKEN", "OWNER", "RENEWERS", "EXPIRES", "RENEWABLE-UNTIL"], rows);
}
