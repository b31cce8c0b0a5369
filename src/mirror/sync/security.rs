//! Follows the source's ACLs and client quotas.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{DescribeAclsRequest, DescribeClientQuotasRequest};
use prost::Message;

use super::{Findings, selected_topics};
use crate::admin::check_code;
use crate::cluster::metadata::{
    Acl, Changes, Image, QuotaEntity, QuotaType, Rates, Record, ResourceType, Rule, SecurityRecord,
};
use crate::mirror::source::{Layout, Source};
use crate::mirror::{Context, Mirrors};
use crate::protocol::mirror::{MirrorSettings, Remark, Update};

// Kafka's codes in the ACL APIs.
const ANY: i8 = 1;
const PREFIXED: i8 = 4;
const ALLOW: i8 = 3;

pub(super) async fn follow(
    cx: &Context,
    source: &Source,
    layout: &Layout,
) -> anyhow::Result<Findings> {
    let image = cx.broker.image();
    let Some(mirror) = cx.mirror_in(&image) else { return Ok(Findings::default()) };
    let mut findings = Findings::default();
    let (acls, quotas) =
        read_security(&cx.broker, &cx.settings, source, layout, &mut findings).await?;

    // What cannot be read stays as it was last copied.
    let copied = mirror.copied_security.clone().into_records().flatten();
    let (copied_acls, copied_quotas): (Vec<_>, Vec<_>) =
        copied.partition(|record| matches!(record, Record::Security(SecurityRecord::Acl(_))));
    let mut wanted = acls.unwrap_or(copied_acls.clone());
    wanted.extend(quotas.unwrap_or(copied_quotas.clone()));
    findings.items = wanted.len();

    if !is_settled(&image, &wanted, &[copied_acls, copied_quotas].concat()) {
        let security = Some(Changes::new(wanted, 0).encode_to_vec());
        findings.warnings.extend(cx.update(Update { security, ..Update::default() }).await?);
    }
    Ok(findings)
}

/// Whether `image` has everything in `wanted`, and all that was `copied` is still wanted. The
/// controller lists what it has copied in the order in which that was sent.
fn is_settled(image: &Image, wanted: &[Record], copied: &[Record]) -> bool {
    let mut copied = copied.iter().peekable();
    let has_all = wanted.iter().all(|record| {
        copied.next_if_eq(&record);
        match record {
            Record::Security(SecurityRecord::Acl(acl)) => image.security.acls.contains(acl),
            Record::Security(SecurityRecord::Quotas(entity, _)) => {
                image.security.quotas.contains_key(entity)
            }
            _ => true,
        }
    });
    has_all && copied.next().is_none()
}

/// The records of the ACLs, and of the quotas, that a mirror with `settings` copies. `None` stands
/// for those that the mirror's user may not read.
pub(in crate::mirror) async fn read_security(
    broker: &Mirrors,
    settings: &MirrorSettings,
    source: &Source,
    layout: &Layout,
    findings: &mut Findings,
) -> anyhow::Result<(Option<Vec<Record>>, Option<Vec<Record>>)> {
    let mut acls = Some(BTreeSet::new());
    let mut quotas = Some(BTreeMap::new());
    if !settings.skips_acls {
        acls = read_acls(source, findings).await?;
    }
    if !settings.skips_quotas {
        quotas = read_quotas(source, findings).await?;
    }
    if settings.topics.is_some()
        && let Some(acls) = &mut acls
    {
        let topics = selected_topics(settings, layout)?.into_iter().map(|topic| topic.name);
        keep_for_topics(acls, &topics.collect());
    }
    if acls.as_ref().is_some_and(|acls| !acls.is_empty()) && !broker.config.security.has_authorizer
    {
        let warning = "they are copied, but have no effect until authorizer.class.name is set here";
        findings.warnings.push(Remark::new("ACLs", warning));
    }
    let acls = acls.map(|acls| acls.into_iter().map(SecurityRecord::Acl));
    let quotas = quotas.map(|all| all.into_iter().map(|(who, it)| SecurityRecord::Quotas(who, it)));
    Ok((
        acls.map(|records| records.map(Record::Security).collect()),
        quotas.map(|records| records.map(Record::Security).collect()),
    ))
}

/// A mirror of some topics takes the ACLs that cover one of them, and the ACLs that their principals
/// have on groups and transactional ids. It takes none on the cluster.
fn keep_for_topics(acls: &mut BTreeSet<Acl>, topics: &BTreeSet<String>) {
    let covers_one = |acl: &Acl| {
        let candidates = topics.first().into_iter().chain(topics.range(acl.name.clone()..).next());
        acl.kind == ResourceType::Topic && candidates.into_iter().any(|topic| acl.covers(topic))
    };
    let principals = acls.iter().filter(|acl| covers_one(acl)).map(|acl| acl.principal.clone());
    let principals = BTreeSet::from_iter(principals);
    acls.retain(|acl| match acl.kind {
        // Leaving out a rule that denies would give more rights than the source does.
        ResourceType::Group | ResourceType::TransactionalId => {
            !acl.rule.allows || principals.contains(&acl.principal) || acl.principal == "User:*"
        }
        _ => covers_one(acl),
    });
}

async fn read_acls(
    source: &Source,
    findings: &mut Findings,
) -> anyhow::Result<Option<BTreeSet<Acl>>> {
    let request = DescribeAclsRequest::default()
        .with_resource_type_filter(ANY)
        .with_resource_name_filter(None)
        .with_pattern_type_filter(ANY)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY);
    let reply = source.admin.call_any(&request).await?;
    match Code::try_from_code(reply.error_code) {
        Some(Code::SecurityDisabled) => return Ok(Some(BTreeSet::new())),
        Some(Code::ClusterAuthorizationFailed) => {
            let warning = "they are not copied: the mirror's user lacks Describe on the cluster";
            findings.warnings.push(Remark::new("ACLs", warning));
            return Ok(None);
        }
        _ => check_code(reply.error_code, reply.error_message.as_ref())?,
    }
    let mut acls = BTreeSet::new();
    for resource in reply.resources {
        for it in resource.acls {
            let kind = i32::from(resource.resource_type).try_into();
            let (Ok(kind), Ok(operation)) = (kind, i32::from(it.operation).try_into()) else {
                let warning = "one is not copied, since its resource or operation is unknown here";
                findings.warnings.push(Remark::new("ACLs", warning));
                continue;
            };
            acls.insert(Acl {
                kind,
                is_prefix: resource.pattern_type == PREFIXED,
                name: resource.resource_name.to_string(),
                principal: it.principal.to_string(),
                rule: Rule {
                    host: it.host.to_string(),
                    operation,
                    allows: it.permission_type == ALLOW,
                },
            });
        }
    }
    Ok(Some(acls))
}

async fn read_quotas(
    source: &Source,
    findings: &mut Findings,
) -> anyhow::Result<Option<BTreeMap<QuotaEntity, Rates>>> {
    let reply = source.admin.call_any(&DescribeClientQuotasRequest::default()).await?;
    if reply.error_code == Code::ClusterAuthorizationFailed.code() {
        let warning = "they are not copied: the mirror's user lacks DescribeConfigs on the cluster";
        findings.warnings.push(Remark::new("quotas", warning));
        return Ok(None);
    }
    check_code(reply.error_code, reply.error_message.as_ref())?;
    let mut quotas = BTreeMap::new();
    for entry in reply.entries.unwrap_or_default() {
        let parts = entry.entity.iter().map(|it| (&*it.entity_type, it.entity_name.as_deref()));
        let rates = entry.values.iter().map(|it| Some((QuotaType::named(&it.key)?, it.value)));
        match QuotaEntity::from_parts(parts).zip(rates.collect::<Option<Rates>>()) {
            Some((entity, rates)) => quotas.extend([(entity, rates)]),
            None => {
                let warning = "one is not copied, since its kind is unknown here";
                findings.warnings.push(Remark::new("quotas", warning));
            }
        }
    }
    quotas.retain(|_, rates| !rates.is_empty());
    Ok(Some(quotas))
}

#[test]
fn a_mirror_of_some_topics_takes_only_the_acls_that_concern_them() {
    use crate::cluster::metadata::Operation;
    use ResourceType::{Cluster, Group, Topic};

    let cases = [
        (Topic, false, "orders", "User:a", true, true),
        (Topic, true, "ord", "User:b", true, true),
        (Topic, false, "*", "User:c", true, true),
        (Topic, false, "ord", "User:d", true, false),
        (Topic, true, "pay", "User:d", true, false),
        (Group, false, "billing", "User:a", true, true),
        (Group, false, "billing", "User:d", true, false),
        (Group, false, "billing", "User:e", false, true),
        (Cluster, false, "kafka-cluster", "User:a", true, false),
    ];
    let cases = cases.map(|(kind, is_prefix, name, principal, allows, is_kept)| {
        let rule = Rule { host: "*".to_owned(), operation: Operation::All, allows };
        (Acl { kind, is_prefix, name: name.into(), principal: principal.into(), rule }, is_kept)
    });
    let mut acls = cases.iter().map(|(acl, _)| acl.clone()).collect();
    keep_for_topics(&mut acls, &["audit".to_owned(), "orders".to_owned()].into());
    for (acl, is_kept) in cases {
        assert_eq!(acls.contains(&acl), is_kept, "{acl}");
    }
}
