//! Raft's calls between controllers, from both ends.
//!
//! Each names the Raft id that it is for, so a node with a new disk never answers for the old one.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{LogIdOf, SnapshotOf, VoteOf};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use prost::{Message, Oneof};

use super::format::{EntryForm, LogIdForm, SnapshotForm, Stored, VoteForm, optional, required};
use super::{Quorum, Types, Voter};
use crate::base::env::Env;
use crate::base::types::Address;
use crate::cluster::client::{Connection, ConnectionPool};
use crate::cluster::metadata::Changes;
use crate::config::Config;
use crate::protocol::extensions::PrivateApi;

const PATIENCE: Duration = Duration::from_secs(3);
pub(super) const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(30);

/// Peers go on calling a voter that has lost its disk until it is replaced.
#[derive(Debug, thiserror::Error)]
#[error("the call is for an earlier disk of this node, or for another cluster")]
pub(crate) struct Misaddressed;

#[derive(Message)]
struct Call {
    #[prost(fixed64, tag = "1")]
    target: u64,
    #[prost(message, required, tag = "2")]
    vote: VoteForm,
    /// The entry before those to append, or else the sender's last.
    #[prost(message, optional, tag = "3")]
    log_id: Option<LogIdForm>,
    #[prost(oneof = "Kind", tags = "4, 5, 6, 7, 8")]
    kind: Option<Kind>,
    /// With a ballot, the vote of the leader that has handed over.
    #[prost(message, optional, tag = "9")]
    handed_over_by: Option<VoteForm>,
}

impl Call {
    fn new(vote: &VoteOf<Types>, log_id: Option<&LogIdOf<Types>>, kind: Kind) -> Self {
        let (vote, log_id) = (vote.to_form(), log_id.map(Stored::to_form));
        Self { vote, log_id, kind: Some(kind), ..Self::default() }
    }
}

#[derive(Oneof)]
enum Kind {
    #[prost(message, tag = "4")]
    Append(Append),
    #[prost(message, tag = "5")]
    Vote(()),
    #[prost(message, tag = "6")]
    PreVote(()),
    #[prost(message, tag = "7")]
    Snapshot(SnapshotForm),
    /// The Raft id of the next leader.
    #[prost(fixed64, tag = "8")]
    Transfer(u64),
}

#[derive(Message)]
struct Append {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<EntryForm>,
    #[prost(message, optional, tag = "2")]
    committed: Option<LogIdForm>,
}

#[derive(Message)]
struct Reply {
    #[prost(bool, tag = "1")]
    accepted: bool,
    /// After an append, only a vote that is higher than the sender's.
    #[prost(message, optional, tag = "2")]
    vote: Option<VoteForm>,
    #[prost(message, optional, tag = "3")]
    last_log_id: Option<LogIdForm>,
}

impl Quorum {
    /// Answers a call from another controller. An error closes the connection.
    pub(crate) async fn answer_raft(&self, call: Bytes) -> anyhow::Result<Vec<u8>> {
        let call = Call::decode(call)?;
        ensure!(call.target == self.raft_id, Misaddressed);
        let (vote, log_id) = (Stored::from_form(call.vote)?, optional(call.log_id)?);
        let leadership_transfer_from = optional(call.handed_over_by)?;
        let ballot = VoteRequest { vote, last_log_id: log_id, leadership_transfer_from };
        let verdict = |response: VoteResponse<Types>| Reply {
            accepted: response.vote_granted,
            vote: Some(response.vote.to_form()),
            last_log_id: response.last_log_id.as_ref().map(Stored::to_form),
        };
        let reply = match call.kind.context("it is of an unknown kind")? {
            Kind::Append(Append { entries, committed }) => {
                let entries =
                    entries.into_iter().map(Stored::from_form).collect::<Result<_, _>>()?;
                let request = AppendEntriesRequest {
                    vote,
                    prev_log_id: log_id,
                    entries,
                    leader_commit: optional(committed)?,
                };
                match self.raft.append_entries(request).await? {
                    Err(AppendError::HigherVote(vote)) => {
                        Reply { vote: Some(vote.to_form()), ..Reply::default() }
                    }
                    other => Reply { accepted: other.is_ok(), ..Reply::default() },
                }
            }
            Kind::Vote(()) => verdict(self.raft.vote(ballot).await?),
            Kind::PreVote(()) => verdict(self.raft.pre_vote(ballot).await?),
            Kind::Snapshot(snapshot) => {
                let response =
                    self.raft.install_full_snapshot(vote, Stored::from_form(snapshot)?).await?;
                Reply { vote: Some(response.vote.to_form()), ..Reply::default() }
            }
            Kind::Transfer(to) => {
                let response = self
                    .raft
                    .handle_transfer_leader(TransferLeaderRequest::new(vote, to, log_id))
                    .await?;
                Reply { accepted: response.is_ok(), ..Reply::default() }
            }
        };
        Ok(reply.encode_to_vec())
    }
}

pub(super) struct Network {
    pub(super) env: Env,
    pub(super) config: Arc<Config>,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, raft_id: u64, voter: &Voter) -> Peer {
        Peer {
            env: self.env.clone(),
            raft_id,
            address: voter.address(&self.config),
            connections: ConnectionPool::new(1),
        }
    }
}

pub(super) struct Peer {
    env: Env,
    raft_id: u64,
    address: Address,
    connections: ConnectionPool,
}

impl Peer {
    async fn call<T>(
        &mut self,
        call: Call,
        read: impl FnOnce(Reply) -> io::Result<T>,
    ) -> Result<T, Unreachable<Types>> {
        let is_snapshot = matches!(call.kind, Some(Kind::Snapshot(_)));
        let patience = if is_snapshot { SNAPSHOT_PATIENCE } else { PATIENCE };
        let call = Call { target: self.raft_id, ..call };
        let exchange = async {
            let mut connection = match self.connections.take() {
                Some(connection) => connection,
                None => Connection::open(&self.env, &self.address).await?,
            };
            let reply = connection.call_private(PrivateApi::Raft, &call, patience).await?;
            self.connections.put_back(connection);
            read(reply)
        };
        exchange.await.map_err(|error| Unreachable::new(&error))
    }

    async fn ask_for_vote(
        &mut self,
        request: VoteRequest<Types>,
        kind: Kind,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let read = |reply: Reply| {
            Ok(VoteResponse {
                vote: required(reply.vote)?,
                vote_granted: reply.accepted,
                last_log_id: optional(reply.last_log_id)?,
            })
        };
        let handed_over_by = request.leadership_transfer_from.as_ref().map(Stored::to_form);
        let call = Call::new(&request.vote, request.last_log_id.as_ref(), kind);
        Ok(self.call(Call { handed_over_by, ..call }, read).await?)
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Changes;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let append = Append {
            entries: request.entries.iter().map(Stored::to_form).collect(),
            committed: request.leader_commit.as_ref().map(Stored::to_form),
        };
        let previous = request.prev_log_id;
        let last = request.entries.last().map(|entry| entry.log_id).or(previous);
        let read = |reply: Reply| match (optional(reply.vote)?, previous) {
            (Some(higher), _) => Ok(Err(AppendError::HigherVote(higher))),
            _ if reply.accepted => Ok(Ok(last)),
            (None, Some(log_id)) => Ok(Err(AppendError::Conflict { log_id, hint: None })),
            (None, None) => Err(io::Error::other("the start of the log was refused")),
        };
        let call = Call::new(&request.vote, previous.as_ref(), Kind::Append(append));
        Ok(self.call(call, read).await?)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(request, Kind::Vote(())).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(request, Kind::PreVote(())).await
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Changes>,
        closed: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let read = |reply: Reply| Ok(SnapshotResponse::new(required(reply.vote)?));
        let call = Call::new(&vote, None, Kind::Snapshot(snapshot.to_form()));
        tokio::select! {
            closed = closed => Err(closed.into()),
            sent = self.call(call, read) => Ok(sent?),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let read = |reply: Reply| {
            reply.accepted.then_some(Ok(())).ok_or(io::Error::other("the transfer was refused"))
        };
        let kind = Kind::Transfer(*request.to_node_id());
        Ok(self.call(Call::new(request.from_leader(), request.last_log_id(), kind), read).await?)
    }
}
