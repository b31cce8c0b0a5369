//! Reading settings from files, variables and flags.

mod images;
mod jaas_file;
mod mistakes;
mod providers;

use std::path::PathBuf;
use std::time::Duration;

use super::table::all_settings;
use super::*;
use crate::base::types::BrokerId;

fn from_file(text: &[u8]) -> anyhow::Result<Config> {
    let mut sources = Sources::default();
    sources.add_properties(text, "server.properties")?;
    Config::new(sources)
}

/// The files that a test's settings can name, by path.
type Files<'a> = &'a [(&'a str, &'a str)];

/// Lines of `variables` are `NAME=VALUE`.
fn load_with(files: Files<'_>, file: impl AsRef<[u8]>, variables: &str) -> anyhow::Result<Config> {
    let files: Vec<_> = files.iter().map(|&(path, text)| (path, text.as_bytes())).collect();
    let mut sources = Sources::with_files(&files);
    sources.add_properties(file.as_ref(), "file")?;
    let pairs = variables.lines().filter_map(|line| line.trim().split_once('='));
    let pairs: Vec<_> = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    sources.add_environment(&pairs);
    Config::new(sources)
}

/// The tests' secrets contain "hush", which no message may show.
#[track_caller]
fn check_refusal_with(files: Files<'_>, file: &str, variables: &str, expected: &str) {
    let Err(error) = load_with(files, file, variables) else {
        panic!("it starts: {file}{variables}")
    };
    let error = format!("{error:#}");
    assert!(error.contains(expected) && !error.contains("hush"), "{file}{variables}: {error}");
}

/// The users that a listener admits with PLAIN, as `NAME:PASSWORD`.
fn plain_users(config: &Config, listener: &str) -> Vec<String> {
    let users = &config.security.listeners[listener].sasl.as_ref().unwrap().plain_users;
    users.iter().map(|(name, password)| format!("{name}:{}", password.reveal())).collect()
}

#[test]
fn the_manual_is_current() {
    let on_disk =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/configuration.md"));
    assert!(
        on_disk.unwrap() == manual(),
        "run: scripts/cargo run -- settings > docs/configuration.md"
    );
}

#[test]
fn every_default_passes_its_own_check() {
    for setting in all_settings() {
        assert_eq!(
            setting.default.map(|text| setting.check(text).unwrap()).as_deref(),
            setting.default
        );
    }
}

#[test]
fn the_defaults_are_local_and_durable() {
    let config = Config::with(&[]).unwrap();
    assert_eq!(config.listeners[0].bind.to_string(), "127.0.0.1:9092");
    assert_eq!(config.log_dirs, [PathBuf::from("./klamm-data")]);
    assert_eq!(config.for_topic(&Overrides::new(), &DynamicConfig::default()).flush_messages, 1);
}

#[test]
fn a_file_written_for_kafka_works() {
    let config = from_file(
        b"process.roles=broker,controller
          node.id=7
          controller.quorum.bootstrap.servers=localhost:9093
          listeners=PLAINTEXT://:9092,CONTROLLER://:9093
          advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
          listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL
          num.io.threads=8
          log.index.interval.bytes=1024
          num.partitons=3",
    )
    .unwrap();
    assert_eq!(config.node_id, BrokerId(7));
    let [listener] = &config.listeners[..] else { panic!("{:?}", config.listeners) };
    assert_eq!(listener.advertised, Some("localhost:9092".parse().unwrap()));
    assert_eq!(config.remarks.without_effect, ["log.index.interval.bytes", "num.io.threads"]);
    assert!(config.remarks.warnings.is_empty());
    assert_eq!(
        config.remarks.unknown,
        [
            r#"unknown setting "num.partitons" (server.properties line 9) is ignored; did you mean num.partitions?"#
        ]
    );
}

#[test]
fn files_are_read_as_editors_save_them() {
    let text = "\u{feff}log.dirs : /dätä, \\\r\n  /b  \r\ndelete.topic.enable FALSE\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let utf16_be: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let with_latin1_comment = [text.as_bytes(), b"# caf\xe9\n"].concat();
    for bytes in [text.as_bytes(), &utf16, &utf16_be, &with_latin1_comment] {
        let config = from_file(bytes).unwrap();
        assert_eq!(config.log_dirs, ["/dätä", "/b"].map(PathBuf::from));
        assert!(!config.delete_topics);
    }
}

#[test]
fn a_value_that_does_not_decode_is_refused_by_name() {
    let error = from_file(b"# caf\xe9\nssl.key.password=hush\xe4\n").unwrap_err().to_string();
    let expected = "the value of ssl.key.password on line 2 is not valid UTF-8; save the file as";
    assert!(error.contains(expected) && !error.contains("hush"), "{error}");

    let mut sources = Sources::default();
    let value = String::from_utf8_lossy(b"/d\xe4ta").into_owned();
    sources.add_environment(&[("KAFKA_LOG_DIRS".to_owned(), value)]);
    let error = Config::new(sources).unwrap_err().to_string();
    assert!(error.contains("($KAFKA_LOG_DIRS): it is not valid UTF-8"), "{error}");
}

#[test]
fn a_latin1_value_can_be_written_with_escapes() {
    assert_eq!(from_file(br"log.dirs=/d\u00e4ta").unwrap().log_dirs, [PathBuf::from("/däta")]);
}

#[test]
fn each_way_to_save_a_setting_gives_the_clean_result() {
    for text in [
        "\u{feff}num.partitions=3\ndelete.topic.enable=false",
        "num.partitions=3\r\ndelete.topic.enable=false\r\n",
        "num.partitions=3\rdelete.topic.enable=false\r",
        "num.partitions: 3\ndelete.topic.enable\t \tfalse",
        "num.partitions=\\\n    3\ndelete.topic.\\\r\n  enable=false",
        "  num.partitions = 3 \t\ndelete.topic.enable=FALSE  \n\n",
        "num.partitions=2\ndelete.topic.enable=False\n# a comment \\\nnum.partitions=3",
    ] {
        let config = from_file(text.as_bytes()).unwrap();
        assert_eq!((config.default_partitions, config.delete_topics), (3, false), "{text:?}");
        assert!(config.remarks.unknown.is_empty(), "{text:?}");
        assert!(config.remarks.warnings.is_empty(), "{text:?}");
    }
}

#[test]
fn a_refusal_names_its_line() {
    for (line, expected) in [
        ("num.partitions=\"3\"", "num.partitions=\"\\\"3\\\"\" (server.properties line 2)"),
        ("num.partitions=3 # three", "(server.properties line 2): expected an integer"),
        ("listeners=localhost:9092", "bad setting listeners (server.properties line 2): "),
        ("http.listener=9644", "bad setting http.listener (server.properties line 2): "),
        (
            "group.max.session.timeout.ms=1",
            "group.max.session.timeout.ms (server.properties line 2)",
        ),
        (
            "log.dirs=C:\\users",
            "cannot parse server.properties: on line 2, \\u must be followed by",
        ),
    ] {
        let error = from_file(format!("node.id=1\r\n{line}\r\n").as_bytes()).unwrap_err();
        assert!(error.to_string().contains(expected), "{line}: {error}");
    }
}

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let mut sources = Sources::default();
    sources.add_properties(b"node.id=1\nnum.partitions=1\nbroker.rack=file", "f").unwrap();
    let variables = [
        ("KLAMM_NUM_PARTITIONS", "\"3\""),
        ("KAFKA_NUM_PARTITIONS", "2"),
        ("KAFKA_NODE_ID", "2"),
        ("KAFKA_HEAP_OPTS", "-Xmx1g"),
    ];
    sources.add_environment(&variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    sources.add_override("node.id=4").unwrap();
    let config = Config::new(sources).unwrap();
    assert_eq!((config.node_id.0, config.default_partitions), (4, 3));
    assert_eq!(config.rack.as_deref(), Some("file"));
    assert!(config.remarks.unknown.is_empty());
    assert!(config.remarks.warnings.is_empty());
}

#[test]
fn what_cannot_be_honoured_stops_the_start() {
    for (setting, expected) in [
        (
            "num.partitions=0",
            "num.partitions=\"0\" (--override): expected an integer from 1 to 10000",
        ),
        ("listeners=localhost:9092", "is not NAME://HOST:PORT"),
        ("listeners=SSL://:9092", "TLS needs ssl.keystore.location"),
        ("listeners=OUTSIDE://:9092", "add OUTSIDE:PLAINTEXT"),
        ("advertised.listeners=PLAINTEXT://0.0.0.0:9092", "clients cannot connect"),
        ("authorizer.class.name=Custom", "StandardAuthorizer"),
        ("listener.name.outside.ntlm.sasl.jaas.config=secret", "security setting"),
        ("controller.quorum.voters=1@a:1,2@b:1", "such as CONTROLLER://:9093"),
        ("controller.quorum.bootstrap.servers=other:9093", "such as CONTROLLER://:9093"),
        ("controller.quorum.voters=1@a:1,1@b:1", "repeats an id"),
        ("process.roles=broker", "needs controller.quorum.voters"),
        ("process.roles=controller", "such as CONTROLLER://:9093"),
        ("inter.broker.listener.name=INSIDE", "not a client listener"),
        ("cordoned.log.dirs=/elsewhere", "/elsewhere is not in log.dirs"),
        ("log.dirs=${env:DATA}", "no config providers"),
    ] {
        let error = Config::with(&[setting]).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("secret"), "{setting}: {error}");
    }
}

#[test]
fn broker_id_stands_for_node_id_but_may_not_contradict_it() {
    assert_eq!(Config::with(&["broker.id=4"]).unwrap().node_id, BrokerId(4));
    assert!(Config::with(&["broker.id=4", "node.id=5"]).is_err());
}

#[test]
fn a_topic_beats_its_broker_which_beats_all_brokers_which_beat_the_file() {
    let config = Config::with(&["log.retention.hours=1", "log.retention.minutes=2"]).unwrap();
    let (mut topic, mut dynamic) = (Overrides::new(), DynamicConfig::default());
    let age = |topic: &_, dynamic: &_| config.for_topic(topic, dynamic).retention.unwrap().age;
    assert_eq!(age(&topic, &dynamic), Some(Duration::from_secs(120)));
    dynamic.shared.insert("log.retention.ms".into(), "3".into());
    assert_eq!(age(&topic, &dynamic), Some(Duration::from_millis(3)));
    dynamic.own.insert("log.retention.ms".into(), "4".into());
    assert_eq!(age(&topic, &dynamic), Some(Duration::from_millis(4)));
    topic.insert("retention.ms".into(), "-1".into());
    assert_eq!(age(&topic, &dynamic), None);

    let forever = Config::with(&["log.retention.hours=-1"]).unwrap();
    assert_eq!(
        forever.for_topic(&Overrides::new(), &DynamicConfig::default()).retention.unwrap().age,
        None
    );
}

#[test]
fn a_heartbeat_comes_at_least_twice_in_a_session() {
    let interval =
        |settings| Config::with(settings).unwrap().cluster.heartbeat_interval.as_millis();
    assert_eq!(interval(&["broker.heartbeat.interval.ms=2000"]), 750);
    assert_eq!(
        interval(&["broker.heartbeat.interval.ms=2000", "broker.session.timeout.ms=9000"]),
        2000
    );
}

#[test]
fn a_setting_for_a_protocol_that_no_listener_uses_stops_nothing() {
    let settings = ["sasl.enabled.mechanisms=CUSTOM", "sasl.login.class=a.B", "ssl.provider=C"];
    assert_eq!(Config::with(&settings).unwrap().remarks.without_effect.len(), 3);
    for (setting, listeners) in settings.iter().zip(["SASL_SSL", "SASL_SSL", "SSL"]) {
        let error = Config::with(&[setting, &format!("listeners={listeners}://:1")]).unwrap_err();
        assert!(error.to_string().contains(setting.split('=').next().unwrap()), "{error}");
    }
}

#[test]
fn the_mechanism_between_brokers_matters_only_on_their_listener() {
    let mut settings = vec![
        "listeners=PLAINTEXT://:1,SASL_PLAINTEXT://:2",
        "sasl.enabled.mechanisms=SCRAM-SHA-256",
        "sasl.mechanism.inter.broker.protocol=PLAINTEXT",
    ];
    assert_eq!(Config::with(&settings).unwrap().remarks.without_effect.len(), 1);
    settings.push("inter.broker.listener.name=SASL_PLAINTEXT");
    assert!(Config::with(&settings).unwrap_err().to_string().contains("expected one of"));
}

#[test]
fn plug_ins_settings_stop_nothing_unless_they_move_records() {
    let settings = ["kafka.timeline.metrics.truststore.password=a", "rsm.config.secret.key=b"];
    assert_eq!(Config::with(&settings).unwrap().remarks.without_effect.len(), 2);
    let error = Config::with(&["remote.log.storage.system.enable=true"]).unwrap_err();
    assert!(error.to_string().contains("name a bucket in remote.log.storage.url"));
}

#[test]
fn a_name_that_resembles_none_gets_no_suggestion() {
    let remarks = Config::with(&["create.topics=a:1:1"]).unwrap().remarks;
    assert!(remarks.unknown[0].ends_with("is ignored"), "{remarks:?}");
}

#[test]
fn the_metadata_directory_comes_first_and_holds_partitions_only_if_it_is_in_log_dirs() {
    let dirs = |settings: &[&str]| {
        let config = Config::with(settings).unwrap();
        format!("{:?} {:?}", config.log_dirs, config.data_dirs()).replace('"', "")
    };
    assert_eq!(dirs(&["log.dirs=a,b", "metadata.log.dir=m"]), "[m, a, b] [a, b]");
    assert_eq!(dirs(&["log.dirs=a,b", "metadata.log.dir=b"]), "[b, a] [b, a]");
    let voters = "controller.quorum.voters=2@a:1";
    assert_eq!(
        dirs(&["log.dirs=a", "metadata.log.dir=m", "process.roles=broker", voters]),
        "[a] [a]"
    );
    assert_eq!(
        dirs(&["metadata.log.dir=m", "process.roles=controller", "listeners=CONTROLLER://:1"]),
        "[m] [m]"
    );
}

#[test]
fn the_http_port_moves_only_from_its_default_or_for_a_neighbour() {
    let may_move = |voters: &str| {
        let voters = format!("controller.quorum.voters={voters}");
        let settings = ["http.listener=:1", "listeners=PLAINTEXT://:2,CONTROLLER://:3", &voters];
        Config::with(&settings).unwrap().may_move_http_port
    };
    assert!(Config::with(&[]).unwrap().may_move_http_port);
    assert!(may_move("1@a:3,2@a:4,3@b:3") && may_move("1@localhost:3,2@127.0.0.1:4"));
    assert!(!may_move("1@a:3,2@b:3,3@c:3") && !may_move("1@localhost:3") && !may_move(""));
}
