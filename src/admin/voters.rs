//! The voters of the controller quorum, and the removal of a whole node.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::add_raft_voter_request::Listener;
use kafka_protocol::messages::{
    AddRaftVoterRequest, RemoveRaftVoterRequest, UnregisterBrokerRequest,
    UnregisterControllerRequest,
};

use super::status::Voter;
use super::{Admin, Error, Result, check_code, wire};
use crate::base::types::Address;

impl Admin {
    /// The active controller, and all voters.
    pub(crate) async fn voters(&self) -> Result<(i32, Vec<Voter>)> {
        let quorum = self.retry(|| self.ask_for_quorum()).await?;
        Ok((quorum.leader, quorum.voters))
    }

    /// The node must be running. `listener` is the name of the controllers' listener.
    pub(crate) async fn add_voter(&self, id: i32, listener: &str, address: &Address) -> Result<()> {
        let listener = Listener::default()
            .with_name(wire(listener))
            .with_host(wire(&address.host))
            .with_port(address.port);
        // klamm's controller asks the node for its directory id, and only needs one to be given.
        let request = AddRaftVoterRequest::default()
            .with_cluster_id(None)
            .with_voter_id(id)
            .with_voter_directory_id(uuid::Uuid::max())
            .with_listeners(vec![listener])
            .with_timeout_ms(self.timeout_ms());
        self.retry_any(&request, |reply| check_code(reply.error_code, reply.error_message.as_ref()))
            .await
    }

    /// Returns whether the node was a voter.
    pub(crate) async fn remove_voter(&self, id: i32) -> Result<bool> {
        let (_, voters) = self.voters().await?;
        let Some(voter) = voters.iter().find(|voter| voter.id == id) else { return Ok(false) };
        let others_up = voters.iter().filter(|it| it.id != id && it.up).count();
        if others_up * 2 < voters.len() {
            return Err(Error::Invalid(format!(
                "without node {id}, no majority of the voters would be running"
            )));
        }
        let request = RemoveRaftVoterRequest::default()
            .with_cluster_id(None)
            .with_voter_id(id)
            .with_voter_directory_id(voter.directory);
        // An earlier attempt at either step may have worked, and lost its reply.
        self.retry_any(&request, |reply| {
            match check_code(reply.error_code, reply.error_message.as_ref()) {
                Err(error) if error.code() == Some(Code::VoterNotFound) => Ok(()),
                outcome => outcome,
            }
        })
        .await?;
        let request = UnregisterControllerRequest::default().with_controller_id(id);
        self.retry_any(&request, |reply| {
            match check_code(reply.error_code, reply.error_message.as_ref()) {
                Err(error) if error.code() == Some(Code::ControllerIdNotRegistered) => Ok(true),
                outcome => outcome.map(|()| true),
            }
        })
        .await
    }

    pub(crate) async fn unregister(&self, broker: i32) -> Result<()> {
        let request = UnregisterBrokerRequest::default().with_broker_id(broker.into());
        self.retry_any(&request, |reply| check_code(reply.error_code, reply.error_message.as_ref()))
            .await
    }
}
