//! The JAAS file that the JVM's options name.

use super::{check_refusal_with, load_with, plain_users};

const OPTIONS: &str = "KAFKA_OPTS=-Xss1m -Djava.security.auth.login.config=/jaas";
const LISTENERS: &str = "listeners=A://:1,B://:2,C://:3
    listener.security.protocol.map=A:SASL_PLAINTEXT,B:SASL_PLAINTEXT,C:SASL_PLAINTEXT
    sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256
    listener.name.c.plain.sasl.jaas.config=PlainLoginModule required user_own=c;";

#[test]
fn a_listener_takes_its_setting_or_its_section_or_the_general_section() {
    let file = r#"// KafkaServer { PlainLoginModule required user_commented="out"; };
        KafkaServer {
            org.apache.kafka.common.security.scram.ScramLoginModule required;
            org.apache.kafka.common.security.plain.PlainLoginModule required /* ; } */
                user_a = "};//\"" user_b='first';
            org.apache.kafka.common.security.plain.PlainLoginModule optional user_b="second";
        };
        b.KafkaServer{PlainLoginModule required user_other="b";};
        Client { org.apache.zookeeper.server.auth.DigestLoginModule required; };"#;
    let config = load_with(&[("/jaas", file)], LISTENERS, OPTIONS).unwrap();
    assert_eq!(plain_users(&config, "A"), ["a:};//\"", "b:first"]);
    assert_eq!(plain_users(&config, "B"), ["other:b"]);
    assert_eq!(plain_users(&config, "C"), ["own:c"]);
}

#[test]
fn a_broker_logs_in_to_controllers_with_the_files_account() {
    let settings = "process.roles=broker
        controller.quorum.voters=2@a:1
        listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT
        sasl.mechanism.controller.protocol=PLAIN";
    let file = "KafkaServer { PlainLoginModule required username=node password=p; };";
    let config = load_with(&[("/jaas", file)], settings, OPTIONS).unwrap();
    let sasl = config.security.listeners["CONTROLLER"].sasl.as_ref().unwrap();
    assert!(
        matches!(&sasl.own, Some(crate::config::LoginConfig::Secret(own)) if own.user == "node")
    );
}

#[test]
fn the_file_is_read_only_if_a_listener_needs_it() {
    load_with(&[], "", OPTIONS).unwrap();
    check_refusal_with(&[], LISTENERS, OPTIONS, "cannot use the JAAS file: cannot read /jaas");
}

#[test]
fn a_mistake_is_named_without_the_text() {
    for (file, expected) in [
        ("hush required;", "line 1 must begin a section"),
        ("KafkaServer {\n PlainLoginModule required user_a=\"hush\"\n};", "ends on line 3"),
        ("KafkaServer { PlainLoginModule user_a=\"hush\"; };", "must be CLASS required"),
        ("KafkaServer {\n PlainLoginModule required user_a=\"hush; };", "quote on line 2"),
        ("KafkaServer { PlainLoginModule required user_a=hush;", "has no }"),
        ("KafkaServer {};\nKafkaServer {};", "line 2 has the name of an earlier one"),
        ("KafkaServer { PlainLoginModule required hush; };", "each option must be"),
        ("KafkaServer { hush.LdapLoginModule required; };", "not one of Kafka's"),
        ("KafkaServer { PlainLoginModule required user_a=\"${hush}\"; };", "fills in no ${...}"),
        ("KafkaClient { PlainLoginModule required password=hush; };", "PLAIN needs its users"),
    ] {
        check_refusal_with(&[("/jaas", file)], LISTENERS, OPTIONS, expected);
    }
}
