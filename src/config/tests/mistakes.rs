//! No node starts open, alone or on the wrong data because a setting was lost on its way in.

use std::path::PathBuf;

use super::{check_refusal_with, load_with};
use crate::config::Config;

const AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";

fn load(file: impl AsRef<[u8]>, variables: &str) -> anyhow::Result<Config> {
    load_with(&[], file, variables)
}

#[track_caller]
fn check_refusal(file: &str, variables: &str, expected: &str) {
    check_refusal_with(&[], file, variables, expected);
}

#[test]
fn the_variables_of_bitnamis_image_are_settings() {
    let variables = format!(
        "KAFKA_CFG_NODE_ID=2
         KAFKA_NODE_ID=2
         KAFKA_CFG_PROCESS_ROLES=broker
         KAFKA_CFG_CONTROLLER_QUORUM_VOTERS=1@a:9093
         KAFKA_CFG_AUTHORIZER_CLASS_NAME={AUTHORIZER}
         KAFKA_CFG_LOG_DIRS=/bitnami
         KLAMM_LOG_DIRS=/own"
    );
    let config = load("", &variables).unwrap();
    assert_eq!((config.node_id.0, config.cluster.bootstrap_controllers.len()), (2, 1));
    assert!(config.security.has_authorizer);
    assert_eq!(config.log_dirs, [PathBuf::from("/own")]);
}

#[test]
fn a_setting_that_ends_like_a_variable_of_the_launcher_is_read() {
    check_refusal("", "KAFKA_OFFSETS_TOPIC_VALUE_VERSION=3", "it has been removed");
}

#[test]
fn the_removed_offset_format_stops_the_start() {
    check_refusal("offsets.topic.value.version=3", "", "always written at version 4");
    let config = load("offsets.topic.value.version=4", "").unwrap();
    assert_eq!(config.remarks.without_effect, ["offsets.topic.value.version"]);
}

#[test]
fn a_variable_that_would_be_lost_stops_the_start() {
    for (variables, expected) in [
        ("KAFKA_TLS_INTER_BROKER_AUTH=required", "listener.name.NAME.ssl.client.auth"),
        ("KAFKA_TLS_OUTSIDE_CLIENT_AUTH=required", "no listener is named \"outside\""),
        ("KAFKA_TLS_VERSION=TLSv1.3", "use the ssl. settings"),
        ("KAFKA_CLIENT_PASSWORDS_FILE=/missing", "$KAFKA_CLIENT_PASSWORDS_FILE: cannot read"),
        ("KAFKA_CFG_ZOOKEEPER_CONNECT=zk:2181", "($KAFKA_CFG_ZOOKEEPER_CONNECT): klamm has no"),
        ("KAFKA_CFG_LOG_DIRS_FILE=/run/dirs", "give the value itself"),
        ("KAFKA_BROKER_ID_COMMAND=hostname", "give the value itself"),
        ("KAFKA_DATA_DIR=/data", "log.dirs"),
        ("KAFKA_ENABLE_AUTH=true", "security setting"),
        ("KAFKA_LISTENER_NAME_SASL_SSL_PLAIN_SASL_JAAS_CONFIG=hush", "write __ for a _"),
        ("KAKFA_LISTENERS=SSL://:1", "write KAFKA_LISTENERS"),
        ("kafka_cfg_log_dirs=/data", "write KAFKA_CFG_LOG_DIRS"),
        ("KAFKA_CGF_LISTENERS=SSL://:1", "write listeners"),
        (
            "KAFKA_LOG_DIRS=/a\nKAFKA_CFG_LOG_DIRS=/b",
            "contradicts the value from $KAFKA_CFG_LOG_DIRS",
        ),
        ("KAFKA_LOG_DIRS=", "name at least one directory"),
    ] {
        check_refusal("", variables, expected);
    }
    check_refusal("log.dirs=/image", "KAFKA_LOG_DIR=/volume", "set log.dirs instead");
    let file = format!("authorizer.class.name={AUTHORIZER}");
    check_refusal(&file, "KAFKA_AUTHORIZER_CLASS_NAME=", "would erase the value from file line 1");
}

#[test]
fn harmless_variables_do_not_stop_the_start() {
    let variables = "KAFKA_PORT=tcp://10.0.0.1:9092
        KAFKA_TLS_PORT=tcp://10.0.0.1:9093
        KAFKA_SSL_SERVICE_HOST=10.0.0.1
        KAFKA_SERVICE_PORT_SASL=9094
        KLAMM_AUTH_PORT_9093_TCP_ADDR=10.0.0.1
        KAFKA_JMX_PASSWORD=x
        KAFKA_HEAP_OPTS=-Xmx1g
        KAFKA_KRAFT_CLUSTER_ID=abc
        KAFKA_ENABLE_KRAFT=yes
        KAFKA_NODE_IP=10.0.0.2
        KAFKA_BROKERS=a:9092
        KAFKA_BOOTSTRAP_SERVERS=a:9092
        KAFKA_ADVERTISED_HOST_NAME=a
        KAFKA_SECURITY_PROTOCOL=PLAINTEXT
        KAFKA_TLS_CLIENT_AUTH=none
        KAFKA_ZOOKEEPER_CONNECT=
        KAFKA_ZOOKEEPER_SASL_ENABLED=false
        KAFKA_CONFLUENT_SECURITY_EVENT_LOGGER_EXPORTER_KAFKA_TOPIC_REPLICAS=1
        KAFKA2_LOG_DIRS=/other";
    load("", variables).unwrap();
}

#[test]
fn a_misspelt_critical_setting_stops_the_start() {
    for (line, meant) in [
        ("authoriser.class.name=x", "authorizer.class.name"),
        ("Authorizer_Class_Name=x", "authorizer.class.name"),
        ("KAFKA_CFG_LISTENERS=SSL://:1", "listeners"),
        ("\"listeners\"=SSL://:1", "listeners"),
        ("listner=SSL://:1", "listeners"),
        ("listener.name.a.sl.client.auth=required", "ssl.client.auth"),
        ("inter.broker.listner.name=A", "inter.broker.listener.name"),
        ("superusers=User:a", "super.users"),
        ("controler.quorum.voter=1@a:1", "controller.quorum.voters"),
        ("quorum.voters=1@a:1", "controller.quorum.voters"),
        ("zookeper.connect=a:1", "zookeeper.connect"),
        ("process.role=broker", "process.roles"),
        ("nodeid=2", "node.id"),
        ("logs.dirs=/data", "log.dirs"),
        ("log dirs=/data", "log.dirs"),
        ("log.retention.hour=-1", "log.retention.hours"),
        ("retention.ms=-1", "log.retention.ms"),
    ] {
        check_refusal(line, "", &format!("(file line 1) is not safe to ignore; write {meant},"));
    }
}

#[test]
fn a_setting_whose_meaning_would_be_lost_stops_the_start() {
    for (file, expected) in [
        ("broker.id=101\nzookeeper.connect=a:2181", "(file line 2): klamm has no ZooKeeper"),
        ("metadata.log.dir=~/lasting", "letter for letter"),
        ("security.protocol=SASL_SSL", "set listeners=SASL_SSL://"),
        ("client.quota.callback.class=a.B", "klamm quota set"),
        ("log.dirs=\"/data\"", "letter for letter"),
        ("log.dirs=/data # the fast disk", "letter for letter"),
        ("log.dir=~/data", "letter for letter"),
    ] {
        check_refusal(file, "", expected);
    }
    for (entry, expected) in [
        ("CONTROLLER=SSL", "is not NAME:PROTOCOL"),
        ("CONTROLER:SSL", "CONTROLLER has no protocol"),
        ("A:SSL", "A has two protocols"),
    ] {
        let map = format!("listener.security.protocol.map=A:PLAINTEXT,{entry}");
        check_refusal(&format!("listeners=A://:1,CONTROLLER://:2\n{map}"), "", expected);
    }
}

#[test]
fn such_a_setting_is_ignored_where_the_others_do_what_it_asks() {
    for file in [
        "zookeeper.connect=a:2181\nprocess.roles=broker\ncontroller.quorum.voters=2@a:1",
        "security.protocol=SSL\nlisteners=SSL://:1\nssl.keystore.location=keys",
        "log.dirs=/data,\nnum.io.threads=8",
    ] {
        assert!(!load(file, "").unwrap().remarks.without_effect.is_empty(), "{file}");
    }
}

#[test]
fn no_line_of_a_file_is_dropped() {
    for file in [
        format!("authorizer.class.name={AUTHORIZER}\\"),
        format!("authorizer.class.name=\\\r\n  {AUTHORIZER} \\"),
        format!("\u{feff}node.id=1\n\u{feff}authorizer.class.name={AUTHORIZER}"),
        format!("# It was in C:\\users\\ \r\nauthorizer.class.name={AUTHORIZER}"),
    ] {
        assert!(load(&file, "").unwrap().security.has_authorizer, "{file}");
    }
}

#[test]
fn lines_that_ran_together_or_fell_apart_stop_the_start() {
    for (file, expected) in [
        ("broker.rack=a\\\nauthorizer.class.name = x", "authorizer.class.name is inside its value"),
        ("num.io.threads=8listeners=SSL://:1", "listeners is inside its value"),
        ("sasl.jaas.config=M required a=hush;\\\nlog.dirs=/a", "log.dirs is inside its value"),
        ("export KAFKA_LOG_DIRS=/data", "log.dirs is inside its value"),
        ("log.dirs=/a,\\ \n  /b", "line 1 has blanks after its last backslash"),
        ("controller.quorum.voters=1@a:1,\n  2@b:1", "(file line 1): its value seems to go on"),
        ("controller.quorum.voters=1@a:1\n  ,2@b:1", "go on in line 2"),
        ("log.dirs=/a,\\\n  /b,\n  /c", "go on in line 3"),
        (&format!("authorizer.class.name=\n{AUTHORIZER}"), "go on in line 2"),
        ("l\0o\0g\0.\0d\0i\0r\0=\0a\0", "save it as UTF-8"),
        ("log.\u{200b}dirs=/data", "not ASCII"),
    ] {
        check_refusal(file, "", expected);
    }
    load("sasl.jaas.config=M required \\\n  ssl.truststore.location=\"a\";", "").unwrap();
}

#[test]
fn of_a_zookeeper_cluster_at_most_one_broker_starts() {
    let file = "zookeeper.connect=a:2181\noffsets.topic.replication.factor=1";
    let config = load(file, "KAFKA_BROKER_ID=1").unwrap();
    assert!(config.remarks.warnings[0].contains("this broker runs alone"));
    for variables in [
        "",
        "KAFKA_BROKER_ID=0",
        "KAFKA_BROKER_ID=2",
        "KAFKA_BROKER_ID=1\nKAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR=3",
        "KAFKA_BROKER_ID=1\nKAFKA_DEFAULT_REPLICATION_FACTOR=2",
    ] {
        check_refusal(file, variables, "would not find the other brokers");
    }
}
