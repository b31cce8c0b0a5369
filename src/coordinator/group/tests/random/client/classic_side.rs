//! How a client goes through the classic protocol, as a follower and as the leader.

use std::collections::BTreeMap;

use bytes::Bytes;
use tokio::sync::oneshot::Receiver;
use tokio::sync::oneshot::error::TryRecvError;

use super::{Client, Kind};
use crate::cluster::metadata::Image;
use crate::coordinator::group::tests::rig::{self, GROUP, Rig};
use crate::coordinator::group::*;

/// Where a classic member is.
pub(super) enum Stage {
    MustJoin,
    Joining(Receiver<Result<Joined, GroupError>>),
    Syncing(Receiver<Result<Synced, GroupError>>),
    /// The assignment is on its way.
    Synced(Partitions),
    Stable,
}

impl Client {
    pub(super) fn act_classic(&mut self, rig: &mut Rig, loses_reply: bool) {
        let outcome = match &mut self.stage {
            Stage::MustJoin => return self.join(rig),
            Stage::Joining(answer) => match answer.try_recv() {
                Err(TryRecvError::Empty) => return,
                Ok(Ok(joined)) if !loses_reply => return self.sync(rig, &joined),
                Ok(Err(error)) => error,
                _ => GroupError::RebalanceInProgress,
            },
            Stage::Syncing(_) => return,
            Stage::Synced(_) if loses_reply => GroupError::RebalanceInProgress,
            Stage::Synced(assigned) => {
                let before = std::mem::replace(&mut self.owned, assigned.clone());
                self.stage =
                    if before.is_subset(assigned) { Stage::Stable } else { Stage::MustJoin };
                return;
            }
            Stage::Stable => {
                let (caller, all) = (self.caller(), self.subscribed(&rig.image));
                match rig.step(|groups, step| groups.heartbeat(step, GROUP, &caller, self.epoch)) {
                    Err(error) => error,
                    Ok(()) if self.covered.as_ref().is_none_or(|covered| *covered == all) => return,
                    Ok(()) => GroupError::RebalanceInProgress,
                }
            }
        };
        self.fail(&outcome);
    }

    /// A classic assignment names its topics. It means those that exist when it is sent, and not
    /// later ones of the same names.
    pub(crate) fn note_assignment(&mut self, image: &Image) {
        let Stage::Syncing(answer) = &mut self.stage else { return };
        match answer.try_recv() {
            Ok(Ok(synced)) => {
                self.stage = Stage::Synced(embedded::assigned(image, &synced.assignment).unwrap());
            }
            Ok(Err(error)) => self.fail(&error),
            Err(TryRecvError::Closed) => self.fail(&GroupError::RebalanceInProgress),
            Err(TryRecvError::Empty) => {}
        }
    }

    fn fail(&mut self, error: &GroupError) {
        self.stage = Stage::MustJoin;
        match error {
            GroupError::RebalanceInProgress => {}
            GroupError::IllegalGeneration => self.owned.clear(),
            _ => {
                self.start_over();
                self.id.push('\'');
            }
        }
    }

    fn join(&mut self, rig: &mut Rig) {
        if self.kind == Kind::Eager {
            self.owned.clear();
        }
        if self.epoch == 0 {
            // It has not learnt an id, so the coordinator makes a new one.
            self.id.push('\'');
        }
        let protocols = vec![("range".to_owned(), rig.subscription(&self.topics, &self.owned))];
        let mut request = rig::first_join(self.caller(), protocols);
        if self.epoch != 0 {
            request.caller = self.caller();
        }
        let (responder, answer) = Responder::new();
        rig.step(|groups, step| groups.join(step, request, responder));
        self.stage = Stage::Joining(answer);
    }

    fn sync(&mut self, rig: &mut Rig, joined: &Joined) {
        self.epoch = joined.generation;
        let all = self.subscribed(&rig.image);
        let request = SyncRequest {
            group: GROUP.to_owned(),
            caller: self.caller(),
            generation: self.epoch,
            protocol_type: joined.protocol_type.clone(),
            protocol: joined.protocol.clone(),
            assignments: assign(&rig.image, &all, &joined.members),
        };
        // A leader that was told to skip the assignment cannot know what that covers.
        let covered = if joined.skip_assignment { Partitions::new() } else { all };
        self.covered = (joined.leader == self.id).then_some(covered);
        let (responder, answer) = Responder::new();
        rig.step(|groups, step| groups.sync(step, request, responder));
        self.stage = Stage::Syncing(answer);
    }
}

/// Deals partitions in turn, but withholds any that another member says it owns (KIP-429).
fn assign(
    image: &Image,
    all: &Partitions,
    members: &[(MemberIdentity, Bytes)],
) -> BTreeMap<String, Bytes> {
    let owned = |metadata| embedded::subscription(image, metadata).unwrap().owned;
    let claimed: Partitions = members.iter().flat_map(|(_, metadata)| owned(metadata)).collect();
    let assignments = members.iter().enumerate().map(|(place, (caller, metadata))| {
        let own = owned(metadata);
        let dealt = all.iter().copied().skip(place).step_by(members.len());
        let assignment = dealt.filter(|it| own.contains(it) || !claimed.contains(it)).collect();
        (caller.member_id.clone(), embedded::assignment(image, metadata, &assignment))
    });
    assignments.collect()
}
