//! The public API, as another crate uses it. The `klamm` command is the client.

use std::io::Write;
use std::net::TcpStream;
use std::process::{Command, Stdio};

use klamm::TestCluster;

#[track_caller]
fn klamm(cluster: &TestCluster, arguments: &str, input: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_klamm"));
    command.args(arguments.split(' ')).args(["--bootstrap-server", &cluster.bootstrap_servers()]);
    let mut client = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    client.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = client.wait_with_output().unwrap();
    assert!(output.status.success(), "klamm {arguments}");
    String::from_utf8(output.stdout).unwrap()
}

fn listening(servers: &str) -> Vec<bool> {
    servers.split(',').map(|address| TcpStream::connect(address).is_ok()).collect()
}

#[test]
fn a_lone_broker_keeps_its_records_and_its_port_across_a_restart() {
    let mut cluster = TestCluster::start(1).unwrap();
    klamm(&cluster, "topic create greetings", "");
    klamm(&cluster, "produce greetings", "hello\n");
    cluster.stop_node(1).unwrap();
    assert_eq!(listening(&cluster.bootstrap_servers()), [false]);
    cluster.restart_stopped().unwrap();
    assert_eq!(klamm(&cluster, "consume greetings", ""), "hello\n");
}

#[test]
fn three_nodes_serve_while_each_is_away_and_return_after_all_were() {
    let mut cluster = TestCluster::start(3).unwrap();
    klamm(&cluster, "topic create orders --partitions 1", "");
    for id in 1..=3 {
        cluster.stop_node(id).unwrap();
        assert_eq!(listening(&cluster.bootstrap_servers()), [1, 2, 3].map(|each| each != id));
        klamm(&cluster, "produce orders", &format!("without {id}\n"));
        cluster.restart_stopped().unwrap();
    }
    (1..=3).for_each(|id| cluster.stop_node(id).unwrap());
    cluster.restart_stopped().unwrap();
    assert_eq!(klamm(&cluster, "consume orders", ""), "without 1\nwithout 2\nwithout 3\n");
}

#[tokio::test]
async fn it_starts_and_ends_inside_a_runtime_and_takes_settings() {
    let cluster = TestCluster::start_with(1, &["log.retention.ms=4711000"]).unwrap();
    klamm(&cluster, "topic create brief", "");
    assert!(klamm(&cluster, "topic config brief --all", "").contains("4711000"));
    let servers = cluster.bootstrap_servers();
    drop(cluster);
    assert_eq!(listening(&servers), [false]);
}

#[test]
fn a_mistake_is_named() {
    let refusal = |nodes, setting| TestCluster::start_with(nodes, &[setting]).unwrap_err();
    for (error, words) in [
        (refusal(0, "num.partitions=2"), "from 1 to 32 nodes"),
        (refusal(1, "num.partitions"), "TestCluster takes NAME=VALUE"),
        (refusal(1, "num.partitions=many"), "bad setting num.partitions"),
        (refusal(1, "num.partition=2"), "did you mean num.partitions?"),
        (refusal(1, "log.dirs=/srv"), "cannot set log.dirs"),
        (refusal(1, "log.dir=/srv"), "cannot set log.dir,"),
        (refusal(1, "advertised.listeners=PLAINTEXT://a:1"), "cannot set advertised.listeners"),
        (TestCluster::start(1).unwrap().stop_node(2).unwrap_err(), "no node 2 is running"),
    ] {
        assert!(error.to_string().contains(words), "{error}");
    }
}
