//! What the launch scripts of the container images do with their variables and mounted files.

use super::{Files, check_refusal_with, load_with, plain_users};
use crate::config::{ClientAuth, Config, KeySource, TlsConfig, TrustSource};

const CONTAINER: &str = "container=oci\n";

fn bound(file: &str, variables: &str) -> String {
    let config = load_with(&[], file, variables).unwrap();
    Vec::from_iter(config.listeners.iter().map(|it| it.bind.to_string())).join(",")
}

fn tls<'a>(config: &'a Config, listener: &str) -> &'a TlsConfig {
    config.security.listeners[listener].tls.as_ref().unwrap()
}

/// The keystore's path and password.
fn keystore(tls: &TlsConfig) -> (&str, &str) {
    let Some(KeySource::File(file)) = &tls.keys else { panic!("{tls:?}") };
    (file.path.to_str().unwrap(), file.password.as_ref().map_or("", |it| it.reveal()))
}

#[test]
fn listeners_follow_the_advertised_ones() {
    let advertised = "KAFKA_ADVERTISED_LISTENERS=A://kafka:1,B://localhost:2
        KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=A:PLAINTEXT,B:PLAINTEXT\n";
    assert_eq!(bound("", advertised), ":1,localhost:2");
    let in_container = format!("{advertised}{CONTAINER}");
    assert_eq!(bound("", &in_container), ":1,:2");
    assert_eq!(bound("listeners=PLAINTEXT://:9092", &in_container), ":1,:2");
    assert_eq!(bound("listeners=A://:3,B://:4", &in_container), ":3,:4");
    for prefix in ["KLAMM", "KAFKA_CFG"] {
        let variable = format!("{prefix}_ADVERTISED_LISTENERS=PLAINTEXT://kafka:1");
        assert_eq!(bound("", &variable), "127.0.0.1:9092");
    }
}

#[test]
fn only_the_images_variables_have_javas_escapes() {
    let rack = |variable| load_with(&[], "", variable).unwrap().rack.unwrap();
    assert_eq!(rack(r"KAFKA_BROKER_RACK=a\nb\\c\ d"), "a\nb\\c d");
    assert_eq!(rack(r"KLAMM_BROKER_RACK=a\nb\\c"), r"a\nb\\c");
    check_refusal_with(&[], "", r"KAFKA_SSL_KEY_PASSWORD=hush\u", "four hex digits");
}

#[test]
fn a_variable_that_is_not_known_to_be_the_launchers_is_reported() {
    let variables = "KAFKA_HEAP_OPTS=-Xmx1g
        KAFKA_MADE_UP_OPTS=1
        KAFKA_INTER_BROKER_PROTOCOL_VERSION=3.0
        KAFKA_OPTS=-Djavax.net.ssl.trustStorePassword=hush";
    let remarks = load_with(&[], "", variables).unwrap().remarks;
    assert!(matches!(&remarks.unknown[..], [only] if only.contains("$KAFKA_MADE_UP_OPTS")));
    assert_eq!(remarks.without_effect, ["inter.broker.protocol.version"]);
    assert!(
        matches!(&remarks.warnings[..], [only] if only.contains("javax.net") && !only.contains("hush"))
    );
}

#[test]
fn secret_files_beat_settings_only_where_the_image_reads_them() {
    let files = [("/etc/kafka/secrets/store", ""), ("/etc/kafka/secrets/word", "secret\n")];
    let variables = |listener: &str| {
        format!(
            "KAFKA_ADVERTISED_LISTENERS={listener}://a:1
             KAFKA_LISTENER_SECURITY_PROTOCOL_MAP={listener}:SSL
             KAFKA_SSL_KEYSTORE_LOCATION=/own
             KAFKA_SSL_KEYSTORE_FILENAME=store
             KAFKA_SSL_KEYSTORE_CREDENTIALS=word
             KAFKA_SSL_TRUSTSTORE_FILENAME=missing\n"
        )
    };
    let config = load_with(&files, "", &variables("SSL")).unwrap();
    assert_eq!(keystore(tls(&config, "SSL")), ("/etc/kafka/secrets/store", "secret"));
    assert!(config.remarks.warnings[0].contains("$KAFKA_SSL_TRUSTSTORE_FILENAME has no effect"));
    let config = load_with(&files, "", &variables("OUTSIDE")).unwrap();
    assert_eq!(keystore(tls(&config, "OUTSIDE")), ("/own", "secret"));

    let needs_trust = variables("SSL") + "KAFKA_SSL_CLIENT_AUTH=required";
    check_refusal_with(&files, "", &needs_trust, "mount it there, or set ssl.truststore.location");
    let password_itself = variables("SSL") + "KAFKA_SSL_KEY_CREDENTIALS=hush";
    check_refusal_with(&files, "", &password_itself, "set ssl.key.password");
}

#[test]
fn a_mounted_properties_file_counts_in_a_container() {
    let partitions = |path, variables: &str| {
        load_with(&[(path, "num.partitions=2")], "", variables).unwrap().default_partitions
    };
    let with_variable = format!("{CONTAINER}KAFKA_NUM_PARTITIONS=3");
    let apaches = "/mnt/shared/config/server.properties";
    assert_eq!(["", CONTAINER, &with_variable].map(|it| partitions(apaches, it)), [1, 2, 3]);
    let bitnamis = "/bitnami/kafka/config/server.properties";
    assert_eq!(["", CONTAINER, &with_variable].map(|it| partitions(bitnamis, it)), [1, 2, 2]);
}

#[test]
fn each_image_has_a_variable_for_the_cluster_id() {
    let id = "4L6g3nShT-eMCtK--X86sw";
    for variable in ["CLUSTER_ID", "KAFKA_CLUSTER_ID", "KAFKA_KRAFT_CLUSTER_ID"] {
        let config = load_with(&[], "", &format!("{variable}={id}")).unwrap();
        assert_eq!(config.cluster.given_id.unwrap().to_string(), id);
    }
    let config = load_with(&[], "", "CLUSTER_ID=any-text").unwrap();
    assert!(config.remarks.warnings[0].contains(&config.cluster.given_id.unwrap().to_string()));
    let config = load_with(&[], "", "CLUSTER_ID=AAAAAAAAAAAAAAAAAAAA_k").unwrap();
    assert_eq!(config.cluster.given_id.unwrap().to_string(), "AAAAAAAAAAAAAAAAAAAA_g");
}

#[test]
fn the_images_own_directory_is_the_last_resort_beside_a_mounted_file() {
    let directory = |mounted, variable| {
        let files = [("/bitnami/kafka/config/server.properties", mounted)];
        let config = load_with(&files, "log.dirs=/image", &format!("{CONTAINER}{variable}"));
        config.unwrap().log_dirs[0].display().to_string()
    };
    let variable = "KAFKA_CFG_LOG_DIRS=/variable";
    assert_eq!(directory("log.dir=/file\nlogs.dir=/elsewhere", variable), "/file");
    assert_eq!(directory("log.dirs=/file", variable), "/file");
    assert_eq!(directory("", variable), "/variable");
    assert_eq!(directory("", ""), "/image");
}

#[test]
fn the_file_that_bitnamis_chart_mounts_counts_and_gets_its_scram_users() {
    let mounted = "listeners=SASL_PLAINTEXT://:1\nsasl.enabled.mechanisms=SCRAM-SHA-256";
    let files = [("/opt/bitnami/kafka/config/server.properties", mounted)];
    let variables = format!(
        "{CONTAINER}KAFKA_KRAFT_BOOTSTRAP_SCRAM_USERS=true
        KAFKA_CLIENT_USERS=alice
        KAFKA_CLIENT_PASSWORDS="
    );
    check_refusal_with(&files, "", &variables, "$KAFKA_CLIENT_PASSWORDS is empty");
    let security = load_with(&files, "", &format!("{variables}hush")).unwrap().security;
    assert!(security.listeners["SASL_PLAINTEXT"].authenticates());
    assert_eq!(security.initial_users["alice"].reveal(), "hush");
}

const BITNAMI_TLS: &str = "KAFKA_CFG_LISTENERS=A://:1,B://:2
    KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP=A:SSL,B:SSL
    KAFKA_CERTIFICATE_PASSWORD=hush\n";
const BITNAMI_STORES: Files<'_> = &[
    ("/bitnami/kafka/config/certs/kafka.keystore.jks", ""),
    ("/opt/bitnami/kafka/config/certs/kafka.truststore.jks", ""),
];

#[test]
fn bitnami_requires_client_certificates_by_default() {
    let client_auth = |more: &str| {
        let config = load_with(BITNAMI_STORES, "", &format!("{BITNAMI_TLS}{more}")).unwrap();
        assert_eq!(keystore(tls(&config, "A")), (BITNAMI_STORES[0].0, "hush"));
        assert!(matches!(tls(&config, "A").trust, TrustSource::File(_)));
        ["A", "B"].map(|listener| tls(&config, listener).client_auth)
    };
    assert_eq!(client_auth(""), [ClientAuth::Required; 2]);
    assert_eq!(client_auth("KAFKA_TLS_CLIENT_AUTH=none"), [ClientAuth::None; 2]);
    assert_eq!(
        client_auth("KAFKA_TLS_B_CLIENT_AUTH=none"),
        [ClientAuth::Required, ClientAuth::None]
    );
    let both = "KAFKA_TLS_CLIENT_AUTH=none\nKAFKA_CFG_SSL_CLIENT_AUTH=requested";
    assert_eq!(client_auth(both), [ClientAuth::Requested; 2]);

    check_refusal_with(&[], "", BITNAMI_TLS, "mount it in /bitnami/kafka/config/certs");
    check_refusal_with(&BITNAMI_STORES[..1], "", BITNAMI_TLS, "needs ssl.truststore.location");
}

const BITNAMI_SASL: &str = "KAFKA_CFG_LISTENERS=CLIENT://:1,INTERNAL://:2,CONTROLLER://:3
    KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP=CLIENT:SASL_PLAINTEXT,INTERNAL:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT
    KAFKA_CFG_INTER_BROKER_LISTENER_NAME=INTERNAL
    KAFKA_CFG_SASL_MECHANISM_INTER_BROKER_PROTOCOL=SCRAM-SHA-512
    KAFKA_CFG_SASL_MECHANISM_CONTROLLER_PROTOCOL=PLAIN\n";

#[test]
fn bitnamis_accounts_open_only_their_own_listeners() {
    let accounts = r#"KAFKA_CLIENT_USERS=a,b
        KAFKA_CLIENT_PASSWORDS_FILE=/words
        KAFKA_INTER_BROKER_USER=broker
        KAFKA_INTER_BROKER_PASSWORD=x"y
        KAFKA_CONTROLLER_PASSWORD=z"#;
    let config =
        load_with(&[("/words", "1;2\n")], "", &format!("{BITNAMI_SASL}{accounts}")).unwrap();
    assert_eq!(plain_users(&config, "CLIENT"), ["a:1", "b:2"]);
    assert_eq!(plain_users(&config, "INTERNAL"), ["a:1", "b:2", "broker:x\"y"]);
    assert_eq!(plain_users(&config, "CONTROLLER"), ["controller_user:z"]);
    assert_eq!(Vec::from_iter(config.security.initial_users.keys()), ["a", "b", "broker"]);
    assert_eq!(config.remarks.warnings, [""; 0]);

    let uneven = format!("{BITNAMI_SASL}KAFKA_CLIENT_USERS=a,b\nKAFKA_CLIENT_PASSWORDS=hush");
    check_refusal_with(&[], "", &uneven, "one password for each user");
}

#[test]
fn bitnamis_default_password_is_given_only_where_it_is_needed() {
    let config = load_with(&[], "", BITNAMI_SASL).unwrap();
    assert_eq!(plain_users(&config, "CLIENT"), ["user:bitnami"]);
    assert!(plain_users(&config, "CONTROLLER").is_empty());
    assert!(config.remarks.warnings[0].contains("set $KAFKA_CLIENT_PASSWORDS"));

    let alone = format!("{BITNAMI_SASL}KAFKA_CLIENT_USERS=a\nKAFKA_CLIENT_PASSWORDS=1\n");
    assert_eq!(plain_users(&load_with(&[], "", &alone).unwrap(), "INTERNAL"), ["a:1"]);
    let in_cluster = alone + "KAFKA_INITIAL_CONTROLLERS=1@a:3:x,2@b:3:y";
    let config = load_with(&[], "", &in_cluster).unwrap();
    assert_eq!(config.cluster.bootstrap_controllers[1].address.to_string(), "b:3");
    assert_eq!(plain_users(&config, "CONTROLLER"), ["controller_user:bitnami"]);

    let jaas = "KafkaServer { PlainLoginModule required user_own=1; };";
    let config =
        load_with(&[("/bitnami/kafka/config/kafka_jaas.conf", jaas)], "", BITNAMI_SASL).unwrap();
    assert_eq!(plain_users(&config, "CLIENT"), ["own:1"]);
    assert!(config.security.initial_users.is_empty());
}

#[test]
fn bitnamis_names_for_settings_are_understood() {
    let variables = "KAFKA_CFG_LISTENERS=SASL_PLAINTEXT://:1
        KAFKA_CFG_LISTENER_NAME_SASL_PLAINTEXT_SASL_ENABLED_MECHANISMS=PLAIN
        KAFKA_CFG_LISTENER_NAME_SASL_PLAINTEXT_PLAIN_SASL_JAAS_CONFIG=PlainLoginModule required user_a=1;
        KAFKA_LOGS_DIRS=/old";
    let config = load_with(&[], "", variables).unwrap();
    assert_eq!(plain_users(&config, "SASL_PLAINTEXT"), ["a:1"]);
    assert_eq!(config.log_dirs[0].to_str(), Some("/old"));
}

#[test]
fn a_leftover_of_bitnamis_image_yields_to_the_variable_of_another() {
    let variables = "KAFKA_PROCESS_ROLES=broker,controller
        KAFKA_NUM_PARTITIONS=2
        KAFKA_CFG_NUM_PARTITIONS=3";
    let config = load_with(&[], "", variables).unwrap();
    assert_eq!(config.default_partitions, 2);
    assert!(config.remarks.warnings[0].starts_with("$KAFKA_CFG_NUM_PARTITIONS has no effect"));
}
