//! ACLs and quotas, evaluated against small images.

use std::time::Duration;

use super::*;
use crate::cluster::metadata::Operation::*;
use crate::cluster::metadata::{
    Acl, Changes, QuotaEntity, QuotaType, Record, Rule, SecurityRecord,
};

/// Each line is `allow|deny USER HOST OPERATION TOPIC`. A topic that ends in `..` is a prefix.
fn image(acls: &[&str]) -> Image {
    let mut image = Image::default();
    for line in acls {
        let [verb, user, host, operation, name] = Vec::from_iter(line.split(' '))[..] else {
            panic!("{line}")
        };
        let mut operations = (2..16).filter_map(|code| Operation::try_from(code).ok());
        let operation = operations.find(|it| format!("{it:?}") == operation).unwrap();
        let acl = Acl {
            kind: ResourceType::Topic,
            is_prefix: name.ends_with(".."),
            name: name.trim_end_matches("..").into(),
            principal: format!("User:{user}"),
            rule: Rule { host: host.into(), operation, allows: verb == "allow" },
        };
        image.apply(Record::Security(SecurityRecord::Acl(acl))).unwrap();
    }
    image
}

fn ann(privilege: Privilege) -> Identity {
    Identity {
        principal: Principal::user("ann"),
        host: "::1".parse().unwrap(),
        listener: "".into(),
        privilege,
    }
}

fn may(acls: &[&str], operation: Operation, topic: &str) -> bool {
    ann(Privilege::Listed).may(&image(acls).security.acls, operation, Resource::topic(topic))
}

#[test]
fn an_acl_must_fit_in_every_part() {
    for acl in
        ["ann * Read orders", "* * All *", "ann ::/127 Read *", "ann 0:0:0:0:0:0:0:1 Read ord.."]
    {
        assert!(may(&[&format!("allow {acl}")], Read, "orders"), "{acl}");
    }
    for acl in [
        "bob * Read orders",
        "ann ::2 Read orders",
        "ann ::2/127 Read orders",
        "ann 0.0.0.0/0 Read orders",
        "ann * Write orders",
        "ann * Read ord",
        "ann * Read *..",
    ] {
        assert!(!may(&[&format!("allow {acl}")], Read, "orders"), "{acl}");
    }
}

#[test]
fn a_denial_wins_but_implies_nothing() {
    assert!(!may(&["allow ann * Read orders", "deny * * All o.."], Read, "orders"));
    assert!(may(&["allow ann * Write *", "deny ann * Read *"], Describe, "orders"));
    assert!(may(&["allow ann * Read *", "deny ann * Describe *"], Read, "orders"));
}

#[test]
fn a_resource_is_open_only_while_nobody_has_an_acl_on_it() {
    let acls = image(&["allow bob * Read ord.."]).security.acls;
    let may = |topic| ann(Privilege::ListedOrOpen).may(&acls, Write, Resource::topic(topic));
    assert!(may("other") && !may("orders"));
}

#[test]
fn the_index_finds_the_prefixes_that_a_scan_finds() {
    let letters = ["", "a", "b", "é", "è"];
    let pairs = letters.map(|a| letters.map(|b| format!("{a}{b}"))).concat();
    let words = Vec::from_iter(pairs.iter().flat_map(|pair| letters.map(|c| format!("{pair}{c}"))));
    for step in 1..8 {
        let chosen = words.iter().filter(|word| !word.is_empty()).step_by(step);
        let lines = Vec::from_iter(chosen.map(|word| format!("allow ann * Read {word}..")));
        let acls = image(&Vec::from_iter(lines.iter().map(String::as_str))).security.acls;
        for word in &words {
            let scanned = acls.iter().filter(|acl| acl.covers(word)).count();
            assert_eq!(acls.covering(ResourceType::Topic, word).count(), scanned, "{word}");
        }
    }
}

#[test]
fn some_topic_is_writable_unless_denials_cover_every_allowance() {
    let some = |acls| {
        ann(Privilege::Listed).may_some(&image(acls).security.acls, Write, ResourceType::Topic)
    };
    assert!(some(&["allow ann * Write ab..", "deny ann * Write ab"]));
    assert!(!some(&["allow ann * Write ab..", "deny ann * Write a.."]));
    assert!(!some(&["allow ann * Write a", "deny ann * Write *"]));
}

fn set_quota(image: &mut Image, parts: &[(&str, Option<&str>)], limit: f64) {
    let entity = QuotaEntity::from_parts(parts.iter().copied()).unwrap();
    let record = SecurityRecord::Quotas(entity, [(QuotaType::Produce, limit)].into());
    image.apply(Record::Security(record)).unwrap();
}

#[test]
fn an_image_is_the_same_after_being_stored() {
    let mut image = image(&["allow ann * Read a..", "deny bob ::1 All b"]);
    set_quota(&mut image, &[("user", None), ("client-id", Some("app"))], 5.0);
    let gone = SecurityRecord::Credential("ann".into(), crate::security::scram::Hash::Sha512, None);
    image.apply(Record::Security(gone)).unwrap();
    assert_eq!(Changes::snapshot_of(&image).apply_to(Image::default(), 0).unwrap(), image);
}

#[tokio::test(start_paused = true)]
async fn the_most_specific_quota_applies_and_a_default_is_not_shared() {
    let mut image = Image::default();
    let quotas = Quotas::new(Duration::ZERO);
    set_quota(&mut image, &[("client-id", Some("app"))], 10.0);
    set_quota(&mut image, &[("user", None)], 100.0);
    set_quota(&mut image, &[("user", Some("ann"))], 1000.0);
    let wait = |user, client, bytes| {
        quotas
            .of_client(&image, QuotaType::Produce, user, client)
            .unwrap()
            .charge(bytes)
            .as_millis()
    };
    assert_eq!([wait("ann", "app", 1000.0), wait("ann", "other", 1000.0)], [500, 1500]);
    assert_eq!([wait("bob", "app", 100.0), wait("cy", "app", 100.0)], [500, 500]);
    assert!(quotas.of_client(&image, QuotaType::Fetch, "ann", "app").is_none());
}

#[tokio::test(start_paused = true)]
async fn a_client_that_waits_as_told_gets_its_quota() {
    let mut image = Image::default();
    set_quota(&mut image, &[("user", None)], 1000.0);
    let meter =
        Quotas::new(Duration::ZERO).of_client(&image, QuotaType::Produce, "ann", "").unwrap();
    tokio::time::sleep(Duration::from_secs(100)).await;
    let began = tokio::time::Instant::now();
    for _ in 0..100 {
        tokio::time::sleep(meter.charge(300.0)).await;
    }
    assert!((began.elapsed().as_secs_f64() - 29.5).abs() < 0.01, "{:?}", began.elapsed());
}
