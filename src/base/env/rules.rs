//! The safety rules that the simulation switches off, one at a time, to prove that its checker
//! would notice. Outside tests every rule holds, and the checks compile to nothing.

macro_rules! rules {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Rule {
            $($(#[$doc])* $name,)*
        }

        #[cfg(test)]
        impl Rule {
            pub(crate) const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

rules! {
    /// The high watermark waits for a follower whose entry into the ISR is pending (KIP-497).
    WaitForPendingIsr,
    /// A follower enters the ISR only once it has reached the start of the leader's epoch.
    JoinAtEpochStart,
    /// The controller admits a replica to the ISR only under its broker's current epoch (KIP-903).
    CheckBrokerEpoch,
    /// A broker serves only the processes that its own cluster has registered as brokers.
    RefuseStrangers,
    /// The high watermark stands still while the ISR is below its minimum (KIP-966).
    FreezeBelowMinIsr,
    /// A replica that may have lost records leaves the ISR and the eligible replicas.
    DistrustIncompleteReplicas,
    /// With no eligible replica left, the longest log leads.
    ElectLongestLog,
    /// A follower cuts its log where it diverges from the leader's (KIP-101).
    TruncateByEpoch,
    /// A new leader names no latest offset until its high watermark has caught up (KIP-207).
    HideStaleHighWatermark,
    /// A waiting acknowledgement fails when its leader epoch ends.
    AckWithinEpoch,
    /// Only synced records count toward the high watermark.
    CountSyncedOnly,
    /// A leader that restarts gets a new leader epoch, since its followers may have records that it
    /// sent before its own sync and then lost.
    NewEpochAfterRestart,
    /// Followers track idempotent producers too.
    ReplicateProducerState,
    /// A truncation rewinds the producers' state with the log.
    RewindProducerState,
    /// No replica keeps a record whose tombstone is gone elsewhere.
    PurgeAfterEveryReplica,
    /// A voter with a new disk takes a Raft id that was never used.
    FreshRaftId,
    /// A `read_committed` fetch ends before the first transaction whose marker is not committed.
    StopAtLastStable,
    /// A `read_committed` fetch lists the aborted transactions that it meets.
    ListAborted,
    /// A truncation rewinds the list of aborted transactions with the log.
    RewindAborted,
    /// A transaction opens in a partition only if its coordinator knows of that (KIP-890).
    VerifyFirstAppend,
    /// A marker that arrives during that check voids it.
    MarkerVoidsCheck,
    /// So does a marker from a later coordinator than the one that was asked.
    DistrustDeposedCoordinator,
    /// Under the second protocol each transaction has an epoch of its own (KIP-890).
    EpochPerTransaction,
    /// A coordinator's decision is committed before any marker leaves.
    DecideBeforeMarkers,
    /// A new coordinator delivers the markers of the decisions that it finds.
    ResumeDecisions,
    /// A late copy of a marker does not end the next transaction.
    IgnoreRepeatedMarkers,
    /// Offsets in a transaction count only once it commits.
    StageOffsets,
    /// Compaction stays below the last stable offset, and takes no key from an aborted record.
    CompactDecidedOnly,
    /// A share partition stores its locked records as unfinished.
    StoreLocksAsUnfinished,
    /// A share consumer gets a record again only once that delivery is committed.
    CommitBeforeRedelivery,
    /// A share partition's leader delivers without a commit only shortly after its last one.
    LeaseEnds,
    /// A share partition's new leader delivers nothing until the earlier leader's lease has ended.
    WaitOutLease,
    /// A share consumer's acknowledgement is confirmed only once it is committed.
    CommitBeforeConfirming,
    /// A scheduled record waits until it is due.
    WaitUntilDue,
    /// A record whose dead letter cannot be written is not given up.
    LetterBeforeGivingUp,
    /// A mirror truncates its log where it diverges from the source's.
    MirrorByEpoch,
    /// A mirror lowers a group's offset to the end of what it has copied.
    ClampMirroredOffsets,
    /// A promotion that is not forced waits until nothing is missing.
    DrainBeforePromotion,
    /// A promotion aborts the transactions that the source has left open.
    AbortOnPromotion,
    /// Only records below the last stable offset are uploaded.
    UploadDecidedOnly,
    /// A segment is proposed only once its object is durable.
    StoreBeforeListing,
    /// A local record is deleted only once the metadata lists its segment.
    ListBeforeDeleting,
    /// The controller takes no object that may have been swept.
    FenceSweptObjects,
    /// A cluster leaves a folder in which it finds another's snapshot.
    LeaveSharedFolder,
    /// A schema's id is acknowledged only once its record is committed.
    CommitSchemasFirst,
}

#[cfg(test)]
thread_local! {
    pub(crate) static SWITCHED_OFF: std::cell::RefCell<Vec<Rule>> = Default::default();
}

/// Runs a block only in a simulation that has switched the rule off. Write the correct code first,
/// and then this, with the mistake that the rule prevents:
///
/// ```text
/// let mut last_epoch = log.last_epoch();
/// when_testing_without!(TruncateByEpoch, { last_epoch = None });
/// ```
macro_rules! when_testing_without {
    ($rule:ident, $mistake:block) => {
        if !$crate::base::env::Rule::$rule.holds() $mistake
    };
}
pub(crate) use when_testing_without;

impl Rule {
    #[inline]
    pub(crate) fn holds(self) -> bool {
        #[cfg(test)]
        if SWITCHED_OFF.with_borrow(|off| off.contains(&self)) {
            return false;
        }
        true
    }
}
