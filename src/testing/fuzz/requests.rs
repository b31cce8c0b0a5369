//! Requests to a new node in memory, each behind two bytes for its length.
//!
//! The first byte chooses whether the listener wants a login, whether ACLs count, and whether the
//! node must then start again on what it has stored.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Buf;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use kafka_protocol::messages::ApiVersionsResponse;
use kafka_protocol::protocol::Decodable;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::base::env::{Env, Environment, Listener, Pipe, Socket, fake};
use crate::base::types::{Address, Timestamp};
use crate::config::Config;
use crate::node::Node;
use crate::storage::store::memory::MemoryDisk;

const MOST_REQUESTS: usize = 12;
/// A request may ask to wait. Its connection then stays open, and the next gets a new one.
const PATIENCE: Duration = Duration::from_millis(200);

/// A machine with one port, which answers at any address.
struct Host {
    alone: Env,
    port: Mutex<Option<Pipe>>,
}

impl Environment for Host {
    fn wall_clock(&self) -> Timestamp {
        self.alone.wall_clock()
    }

    fn random(&self) -> u128 {
        self.alone.random()
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        self.alone.spawn_blocking(job);
    }

    fn listen(&self, _: &Address) -> io::Result<Box<dyn Listener>> {
        let (pipe, listener) = Pipe::new();
        *self.port.lock() = Some(pipe);
        Ok(listener)
    }

    fn connect<'a>(&'a self, _: &'a Address) -> BoxFuture<'a, io::Result<Socket>> {
        let pipe = self.port.lock().clone().expect("the node listens before it calls");
        Box::pin(async move { pipe.connect().await })
    }
}

fn config(choice: u8) -> Arc<Config> {
    let mut settings = vec![
        "http.listener=",
        "offsets.topic.num.partitions=1",
        "transaction.state.log.num.partitions=1",
        "share.coordinator.state.topic.num.partitions=1",
        "group.min.session.timeout.ms=0",
        "delegation.token.secret.key=key",
    ];
    if choice & 7 == 7 {
        let mechanisms = "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256";
        settings.extend(["listeners=SASL_PLAINTEXT://:1", mechanisms, super::sasl::PASSWORDS]);
    }
    if choice & 8 != 0 {
        settings
            .push("authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer");
        settings.push("allow.everyone.if.no.acl.found=true");
    }
    Arc::new(Config::with(&settings).unwrap())
}

pub(super) fn run(input: &[u8]) {
    exchange(input);
}

/// The API key and the reply of each request that got one.
fn exchange(input: &[u8]) -> Vec<(i16, Vec<u8>)> {
    let Some((&choice, requests)) = input.split_first() else { return Vec::new() };
    super::block_on(async {
        let env: Env = Arc::new(Host { alone: fake::env(0), port: Mutex::default() });
        let (disk, config) = (Arc::new(MemoryDisk::default()), config(choice));
        let start = |disk| Node::start(env.clone(), disk, config.clone(), Default::default());
        let node = start(disk.clone()).await.unwrap();
        let replies = send(&env, requests).await;
        stop(node).await;
        if choice & 48 == 48 {
            let node = start(Arc::new(disk.after_crash())).await.unwrap();
            send(&env, requests).await;
            stop(node).await;
        }
        replies
    })
}

async fn stop(node: Node) {
    assert_eq!(node.failure().now_or_never().map(|error| error.to_string()), None);
    node.stop().await.unwrap();
}

async fn send(env: &Env, mut requests: &[u8]) -> Vec<(i16, Vec<u8>)> {
    let (mut replies, mut waiting, mut current) = (Vec::new(), Vec::new(), None);
    for _ in 0..MOST_REQUESTS {
        let Ok(length) = requests.try_get_u16() else { break };
        let request;
        (request, requests) = requests.split_at(requests.len().min(length.into()));
        let mut socket = match current.take() {
            Some(socket) => socket,
            None => env.connect(&Address::default()).await.unwrap(),
        };
        match timeout(PATIENCE, call(&mut socket, request)).await {
            Ok(Ok(reply)) => {
                replies.push(((&request[..]).try_get_i16().unwrap_or(-1), reply));
                current = Some(socket);
            }
            Ok(Err(_closed)) => {}
            Err(_) => waiting.push(socket),
        }
    }
    replies
}

async fn call(socket: &mut Socket, request: &[u8]) -> io::Result<Vec<u8>> {
    socket.writer.write_all(&[&(request.len() as u32).to_be_bytes(), request].concat()).await?;
    let mut reply = vec![0; socket.reader.read_u32().await? as usize];
    socket.reader.read_exact(&mut reply).await?;
    Ok(reply)
}

#[test]
fn the_corpus_gets_a_reply_from_every_api() {
    let [(_, reply)] = &exchange(&[0, 0, 10, 0, 18, 0, 0, 0, 0, 0, 0, 0, 0])[..] else { panic!() };
    let listed = ApiVersionsResponse::decode(&mut &reply[4..], 0).unwrap().api_keys;
    let mut silent = BTreeSet::from_iter(listed.iter().map(|api| api.api_key));
    for (key, _) in super::corpus("requests").iter().flat_map(|input| exchange(input)) {
        silent.remove(&key);
    }
    assert!(listed.len() > 50 && silent.is_empty(), "add a request for each of {silent:?}");
}
