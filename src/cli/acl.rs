//! `klamm acl`: lists, adds and deletes ACLs.

use anyhow::{Context, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::connect::Options;
use super::output::{Output, Text, count};
use super::terminal::Confirmation;
use crate::admin::{Acl, AclFilter, Admin, OPERATIONS};
use crate::cluster::metadata::{CLUSTER_NAME, SUBJECT_PREFIX, WILDCARD};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the ACLs that match all of the given flags
    List(Filter),
    /// Allow a principal some operations on a resource, or what a producer or a consumer needs
    #[command(group = some_resources(), mut_arg("principal", required), mut_arg("operation", required_without_role))]
    Allow {
        #[command(flatten)]
        rule: Rule,
        #[command(flatten)]
        roles: Roles,
    },
    /// Deny them, whatever else allows them
    #[command(group = some_resources(), mut_arg("principal", required), mut_arg("operation", required))]
    Deny(Rule),
    /// Delete the ACLs that `list` shows for the same flags
    Delete {
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        consent: Confirmation,
    },
}

#[derive(clap::Args)]
struct Rule {
    /// Such as User:alice, or User:* for everyone
    #[arg(long)]
    principal: Option<String>,
    /// Separated by commas
    #[arg(long, value_delimiter = ',', value_parser = one_of(OPERATIONS))]
    operation: Vec<&'static str>,
    /// A topic, or * for all
    #[arg(long, value_name = "NAME", group = "resource")]
    topic: Option<String>,
    /// A group, or * for all
    #[arg(long, value_name = "NAME", group = "resource")]
    group: Option<String>,
    /// A transactional id, or * for all
    #[arg(long, value_name = "NAME", group = "resource")]
    transactional_id: Option<String>,
    /// A subject of the schema registry, or * for all
    #[arg(long, value_name = "NAME", group = "resource")]
    subject: Option<String>,
    /// The cluster itself
    #[arg(long, group = "resource")]
    cluster: bool,
    /// NAME stands for every name that begins with it
    #[arg(long, requires = "resource", conflicts_with = "cluster")]
    prefix: bool,
    /// The client's IP address; a new ACL holds for any without it
    #[arg(long, value_name = "ADDRESS")]
    host: Option<String>,
}

#[derive(clap::Args)]
struct Filter {
    #[command(flatten)]
    rule: Rule,
    /// Only those that allow, or only those that deny
    #[arg(long, value_parser = one_of(&["allow", "deny"]))]
    permission: Option<&'static str>,
}

#[derive(clap::Args)]
struct Roles {
    /// Write and Describe on the topic, and on the transactional id if one is given
    #[arg(long, requires = "topic", conflicts_with_all = ["operation", "subject", "cluster"])]
    producer: bool,
    /// Read and Describe on the topic, and Read on the group
    #[arg(long, requires_all = ["topic", "group"], conflicts_with_all = ["operation", "subject", "cluster"])]
    consumer: bool,
}

impl Roles {
    fn operations_on(&self, resource: &str) -> Vec<&'static str> {
        let needs = [
            ("read", self.consumer && resource != "transactional-id"),
            ("write", self.producer && resource != "group"),
            ("describe", resource == "topic" || self.producer && resource != "group"),
        ];
        needs
            .into_iter()
            .filter_map(|(operation, is_needed)| is_needed.then_some(operation))
            .collect()
    }
}

/// Only a role takes several.
fn some_resources() -> clap::ArgGroup {
    clap::ArgGroup::new("resource").required(true).multiple(true)
}

fn required_without_role(flag: clap::Arg) -> clap::Arg {
    flag.required_unless_present_any(["producer", "consumer"])
}

fn required(flag: clap::Arg) -> clap::Arg {
    flag.required(true)
}

fn one_of(names: &'static [&'static str]) -> impl TypedValueParser<Value = &'static str> {
    PossibleValuesParser::new(names)
        .try_map(|given| names.iter().copied().find(|&it| it == given).ok_or("unknown"))
}

impl Rule {
    /// The type and the name of each resource that the flags select.
    fn resources(&self) -> Vec<(&'static str, String)> {
        let cluster = self.cluster.then(|| CLUSTER_NAME.to_owned());
        let subject = self.subject.as_deref().map(|name| if name == WILDCARD { "" } else { name });
        let subject = subject.map(|name| format!("{SUBJECT_PREFIX}{name}"));
        let named = [
            ("topic", &self.topic),
            ("topic", &subject),
            ("group", &self.group),
            ("transactional-id", &self.transactional_id),
            ("cluster", &cluster),
        ];
        named.into_iter().filter_map(|(kind, name)| Some((kind, name.clone()?))).collect()
    }

    fn resource(&self) -> anyhow::Result<Option<(&'static str, String)>> {
        let mut resources = self.resources();
        ensure!(resources.len() <= 1, "name only one resource");
        Ok(resources.pop())
    }

    fn acls(
        &self,
        (resource, name): &(&'static str, String),
        operations: &[&'static str],
        permission: &'static str,
    ) -> Vec<Acl> {
        let acls = operations.iter().map(|&operation| Acl {
            principal: self.principal.clone().unwrap_or_default(),
            resource,
            name: name.clone(),
            pattern: self.pattern(),
            operation,
            permission,
            host: self.host.clone().unwrap_or("*".to_owned()),
        });
        acls.collect()
    }

    fn named_acls(&self, permission: &'static str) -> anyhow::Result<Vec<Acl>> {
        let resource = self.resource()?.context("name a resource")?;
        Ok(self.acls(&resource, &self.operation, permission))
    }

    fn acls_for(&self, roles: &Roles) -> anyhow::Result<Vec<Acl>> {
        let mut acls = Vec::new();
        for resource in self.resources() {
            let operations = roles.operations_on(resource.0);
            ensure!(!operations.is_empty(), "that role has no use for --{}", resource.0);
            acls.extend(self.acls(&resource, &operations, "allow"));
        }
        Ok(acls)
    }

    fn pattern(&self) -> &'static str {
        let is_all_subjects = self.subject.as_deref() == Some(WILDCARD);
        if self.prefix || is_all_subjects { "prefixed" } else { "literal" }
    }
}

pub(super) fn run(Arguments { command, options }: Arguments) -> anyhow::Result<()> {
    options.run(async |admin, output| match command {
        Command::List(filter) => {
            let acls = matching(admin, filter).await?;
            output.show(&acls, |text| tabulate(&acls, text))
        }
        Command::Allow { rule, roles } if roles.producer || roles.consumer => {
            add(admin, output, rule.acls_for(&roles)?).await
        }
        Command::Allow { rule, .. } => add(admin, output, rule.named_acls("allow")?).await,
        Command::Deny(rule) => add(admin, output, rule.named_acls("deny")?).await,
        Command::Delete { filter, consent } => {
            let is_narrowed = filter.rule.principal.is_some() || filter.rule.resource()?.is_some();
            ensure!(is_narrowed, "name a principal or a resource whose ACLs are to go");
            let acls = matching(admin, filter).await?;
            ensure!(!acls.is_empty(), "no ACL matches");
            consent.ask(|text| {
                text.line("This deletes:");
                tabulate(&acls, text);
            })?;
            admin.delete_acls(&acls).await?;
            output.show(&acls, |text| {
                text.line(format_args!("Deleted {}.", count(acls.len(), "ACL")))
            })
        }
    })
}

async fn matching(admin: &Admin, Filter { rule, permission }: Filter) -> anyhow::Result<Vec<Acl>> {
    let (resource, name) = rule.resource()?.unzip();
    let pattern = resource.map(|_| rule.pattern());
    let filter = AclFilter {
        principal: rule.principal,
        resource,
        name,
        pattern,
        permission,
        host: rule.host,
    };
    let mut acls = admin.acls(&filter).await?;
    acls.retain(|acl| rule.operation.is_empty() || rule.operation.contains(&acl.operation));
    Ok(acls)
}

async fn add(admin: &Admin, output: Output, acls: Vec<Acl>) -> anyhow::Result<()> {
    admin.create_acls(&acls).await?;
    output.show(&acls, |text| tabulate(&acls, text))
}

fn tabulate(acls: &[Acl], text: &mut Text) {
    let rows = acls.iter().map(|it| {
        [&it.principal, it.permission, it.operation, it.resource, &it.name, it.pattern, &it.host]
            .map(str::to_owned)
    });
    text.table(
        ["PRINCIPAL", "PERMISSION", "OPERATION", "RESOURCE", "NAME", "PATTERN", "HOST"],
        rows,
    );
}
