//! Raft's calls between controllers: the messages, the handler and the client.
//!
//! Each call names the Raft id that it is meant for, so that a node with a new disk never answers
//! for the voter that it used to be.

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

const STALL_TIMEOUT: Duration = Duration::from_secs(3);
pub(super) const SNAPSHOT_STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// This error is to be expected for a while: peers go on calling a voter that has lost its disk
/// until it is replaced.
#[derive(Debug, thiserror::Error)]
#[error("the call is for an earlier disk of this node, or for another cluster")]
pub(crate) struct Misaddressed;

#[derive(Message)]
struct RaftCall {
    /// The Raft id of the receiver.
    #[prost(fixed64, tag = "1")]
    target: u64,
    #[prost(message, required, tag = "2")]
    vote: VoteForm,
    /// In an append, the entry before the new ones. Otherwise the sender's last entry.
    #[prost(message, optional, tag = "3")]
    log_id: Option<LogIdForm>,
    #[prost(oneof = "Kind", tags = "4, 5, 6, 7, 8")]
    kind: Option<Kind>,
    /// In a vote request that follows a leadership transfer, the vote of the leader that has handed
    /// over.
    #[prost(message, optional, tag = "9")]
    handed_over_by: Option<VoteForm>,
}

impl RaftCall {
    fn new(vote: &VoteOf<Types>, log_id: Option<&LogIdOf<Types>>, kind: Kind) -> Self {
        Self {
            vote: vote.to_form(),
            log_id: log_id.map(Stored::to_form),
            kind: Some(kind),
            ..Self::default()
        }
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
struct RaftReply {
    #[prost(bool, tag = "1")]
    accepted: bool,
    /// The receiver's vote. The reply to an append has it only if it is higher than the sender's.
    #[prost(message, optional, tag = "2")]
    vote: Option<VoteForm>,
    #[prost(message, optional, tag = "3")]
    last_log_id: Option<LogIdForm>,
}

impl Quorum {
    /// Answers a call from another controller. An error closes the connection.
    pub(crate) async fn answer_raft(&self, call: Bytes) -> anyhow::Result<Vec<u8>> {
        let call = RaftCall::decode(call)?;
        ensure!(call.target == self.raft_id, Misaddressed);
        let vote = Stored::from_form(call.vote)?;
        let log_id = optional(call.log_id)?;
        let leadership_transfer_from = optional(call.handed_over_by)?;
        let vote_request = VoteRequest { vote, last_log_id: log_id, leadership_transfer_from };
        let vote_reply = |response: VoteResponse<Types>| RaftReply {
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
                        RaftReply { vote: Some(vote.to_form()), ..RaftReply::default() }
                    }
                    other => RaftReply { accepted: other.is_ok(), ..RaftReply::default() },
                }
            }
            Kind::Vote(()) => vote_reply(self.raft.vote(vote_request).await?),
            Kind::PreVote(()) => vote_reply(self.raft.pre_vote(vote_request).await?),
            Kind::Snapshot(snapshot) => {
                let response =
                    self.raft.install_full_snapshot(vote, Stored::from_form(snapshot)?).await?;
                RaftReply { vote: Some(response.vote.to_form()), ..RaftReply::default() }
            }
            Kind::Transfer(to) => {
                let response = self
                    .raft
                    .handle_transfer_leader(TransferLeaderRequest::new(vote, to, log_id))
                    .await?;
                RaftReply { accepted: response.is_ok(), ..RaftReply::default() }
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

/// The client for one other member. It does not retry, since openraft does.
pub(super) struct Peer {
    env: Env,
    raft_id: u64,
    address: Address,
    connections: ConnectionPool,
}

impl Peer {
    async fn call<T>(
        &mut self,
        call: RaftCall,
        read_reply: impl FnOnce(RaftReply) -> io::Result<T>,
    ) -> Result<T, Unreachable<Types>> {
        let is_snapshot = matches!(call.kind, Some(Kind::Snapshot(_)));
        let stall_timeout = if is_snapshot { SNAPSHOT_STALL_TIMEOUT } else { STALL_TIMEOUT };
        let call = RaftCall { target: self.raft_id, ..call };
        let exchange = async {
            let mut connection = match self.connections.take() {
                Some(connection) => connection,
                None => Connection::open(&self.env, &self.address).await?,
            };
            let reply = connection.call_private(PrivateApi::Raft, &call, stall_timeout).await?;
            self.connections.put_back(connection);
            read_reply(reply)
        };
        exchange.await.map_err(|error| Unreachable::new(&error))
    }

    async fn ask_for_vote(
        &mut self,
        request: VoteRequest<Types>,
        kind: Kind,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let read_reply = |reply: RaftReply| {
            Ok(VoteResponse {
                vote: required(reply.vote)?,
                vote_granted: reply.accepted,
                last_log_id: optional(reply.last_log_id)?,
            })
        };
        let handed_over_by = request.leadership_transfer_from.as_ref().map(Stored::to_form);
        let call = RaftCall::new(&request.vote, request.last_log_id.as_ref(), kind);
        Ok(self.call(RaftCall { handed_over_by, ..call }, read_reply).await?)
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
        let read_reply = |reply: RaftReply| match (optional(reply.vote)?, previous) {
            (Some(higher), _) => Ok(Err(AppendError::HigherVote(higher))),
            _ if reply.accepted => Ok(Ok(last)),
            (None, Some(log_id)) => Ok(Err(AppendError::Conflict { log_id, hint: None })),
            (None, None) => Err(io::Error::other("the start of the log was refused")),
        };
        let call = RaftCall::new(&request.vote, previous.as_ref(), Kind::Append(append));
        Ok(self.call(call, read_reply).await?)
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
        let read_reply = |reply: RaftReply| Ok(SnapshotResponse::new(required(reply.vote)?));
        let call = RaftCall::new(&vote, None, Kind::Snapshot(snapshot.to_form()));
        tokio::select! {
            closed = closed => Err(closed.into()),
            sent = self.call(call, read_reply) => Ok(sent?),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let read_reply = |reply: RaftReply| {
            if reply.accepted {
                Ok(Ok(()))
            } else {
                Err(io::Error::other("the transfer was refused"))
            }
        };
        let kind = Kind::Transfer(*request.to_node_id());
        Ok(self
            .call(RaftCall::new(request.from_leader(), request.last_log_id(), kind), read_reply)
            .await?)
    }
}
