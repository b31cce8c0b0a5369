//! Proves the checker: with a safety rule switched off, its scenario must show a named anomaly, and
//! with the rule on it must show none.

mod queues;
mod races;
mod scenarios;
mod stage;
mod tiers;
mod transactions;

use stage::{Setup, Stage, USUAL};

use super::check::Anomaly::{self, *};
use super::check::check;
use super::{mirror, registry, trace, world};
use crate::base::env::Rule;

/// Delays are random, so that a scenario may miss its moment under some of these.
const SEEDS: u64 = 4;

const UNSYNCED: Setup = Setup { synced: false, ..USUAL };
const FENCING: Setup = Setup { notices_silence: true, ..USUAL };
const SHRINKING: Setup = Setup { notices_lag: true, ..USUAL };
const COMPACTING: Setup = Setup { compacts: true, ..USUAL };
const TIERED: Setup = Setup { is_tiered: true, ..USUAL };
const TIERED_AND_FENCING: Setup = Setup { is_tiered: true, ..FENCING };
const THREE_VOTERS: Setup = Setup { controllers: &[4, 5, 6], ..USUAL };

/// Makes a test of each row. A rule without a row does not compile. Those after the semicolon need
/// two clusters, and have random runs in place of a scenario.
macro_rules! proofs {
    ($($rule:ident: $setup:ident $file:ident::$scenario:ident => $anomaly:ident,)* ; $($mirror_rule:ident: $name:ident => $found:ident,)*) => {
        const _: fn(Rule) = |rule| match rule { $(Rule::$rule => {})* $(Rule::$mirror_rule => {})* Rule::CommitSchemasFirst => {} };

        mod without_its_rule {$(
            #[test]
            fn $scenario() {
                use super::*;
                prove(Rule::$rule, $setup, $file::$scenario, $anomaly);
            }
        )* $(
            #[test]
            fn $name() {
                use super::*;
                mirror::prove(Rule::$mirror_rule, $found);
            }
        )*}
    };
}

proofs! {
    WaitForPendingIsr: USUAL scenarios::write_while_an_isr_change_is_pending => LostWrite,
    JoinAtEpochStart: USUAL scenarios::follower_reaches_a_stale_high_watermark => LostWrite,
    CheckBrokerEpoch: USUAL scenarios::late_request_names_a_wiped_broker => LostWrite,
    RefuseStrangers: USUAL scenarios::restored_copy_follows_the_live_leader => LostWrite,
    FreezeBelowMinIsr: SHRINKING scenarios::read_from_the_last_replica => LostWrite,
    DistrustIncompleteReplicas: UNSYNCED scenarios::quick_restart_after_a_power_loss => LostWrite,
    ElectLongestLog: UNSYNCED scenarios::all_crash_and_one_log_is_cut => LostWrite,
    TruncateByEpoch: USUAL scenarios::two_leaders_write_one_offset => Divergence,
    HideStaleHighWatermark: USUAL scenarios::ask_a_new_leader_for_the_latest_offset => Regression,
    AckWithinEpoch: FENCING scenarios::depose_a_leader_with_a_waiting_write => InconsistentOffset,
    CountSyncedOnly: USUAL scenarios::power_loss_everywhere => LostWrite,
    NewEpochAfterRestart: USUAL scenarios::leader_loses_a_record_that_it_has_sent => Divergence,
    ReplicateProducerState: USUAL scenarios::retry_at_the_next_leader => Duplicate,
    RewindProducerState: FENCING scenarios::retry_after_a_truncation => InconsistentOffset,
    PurgeAfterEveryReplica: COMPACTING scenarios::delete_keys_while_a_replica_is_away => Resurrection,
    FreshRaftId: THREE_VOTERS scenarios::wiped_voter_meets_one_that_is_behind => UnseenWrite,
    StopAtLastStable: USUAL transactions::read_an_open_transaction => AbortedRead,
    ListAborted: USUAL transactions::abort_a_write => AbortedRead,
    RewindAborted: USUAL transactions::truncate_an_abort => TornTransaction,
    VerifyFirstAppend: USUAL transactions::write_after_the_abort => StuckTransaction,
    MarkerVoidsCheck: USUAL transactions::abort_during_the_check => StuckTransaction,
    DistrustDeposedCoordinator: USUAL transactions::check_with_a_deposed_coordinator => StuckTransaction,
    EpochPerTransaction: USUAL transactions::late_commit_meets_the_next_transaction => AbortedRead,
    DecideBeforeMarkers: USUAL transactions::lose_a_decision => TornTransaction,
    ResumeDecisions: USUAL transactions::kill_a_coordinator_between_markers => StuckTransaction,
    IgnoreRepeatedMarkers: USUAL transactions::late_marker_meets_the_next_transaction => AbortedRead,
    StageOffsets: USUAL transactions::abort_an_offset => AbortedRead,
    CompactDecidedOnly: COMPACTING transactions::compact_around_an_abort => LostCommit,
    StoreLocksAsUnfinished: USUAL queues::crash_with_locked_records => LostRecord,
    CommitBeforeRedelivery: USUAL queues::lose_power_after_a_redelivery => TwoHolders,
    LeaseEnds: FENCING queues::ask_a_deposed_leader_later => DeliveryAfterAck,
    WaitOutLease: FENCING queues::ask_a_deposed_leader_at_once => DeliveryAfterAck,
    CommitBeforeConfirming: USUAL queues::lose_power_after_an_acknowledgement => DeliveryAfterAck,
    WaitUntilDue: USUAL queues::deliver_scheduled_records => EarlyDelivery,
    LetterBeforeGivingUp: USUAL queues::lose_the_dead_letter_topic => MissingDeadLetter,
    UploadDecidedOnly: TIERED tiers::abort_after_an_upload_was_due => AbortedRead,
    StoreBeforeListing: TIERED tiers::write_while_the_store_is_down => UnseenWrite,
    ListBeforeDeleting: TIERED tiers::outlive_the_local_retention_without_a_store => Rewind,
    FenceSweptObjects: TIERED tiers::propose_a_segment_after_its_sweep => UnseenWrite,
    LeaveSharedFolder: TIERED_AND_FENCING tiers::run_a_copy_on_the_same_bucket => UnseenWrite,
    ;
    MirrorByEpoch: mirror_a_source_that_has_diverged => Divergence,
    ClampMirroredOffsets: force_a_promotion_behind_a_group => Skip,
    DrainBeforePromotion: promote_a_mirror_that_lags => LostWrite,
    AbortOnPromotion: promote_an_open_transaction => StuckTransaction,
}

#[test]
fn without_its_rule_a_schema_is_lost() {
    registry::prove(Rule::CommitSchemasFirst);
}

fn prove(rule: Rule, setup: Setup, scenario: impl AsyncFn(&Stage), expected: Anomaly) {
    let _trace = trace::if_asked_for();
    let play = |seed, without: &[Rule]| {
        let history = world::run(seed, without, async |world| {
            let stage = Stage::new(world, setup).await;
            scenario(&stage).await;
            stage.end().await;
        });
        check(&history).0
    };
    for seed in 0..SEEDS {
        assert_eq!(play(seed, &[]), [].into(), "with every rule on, under seed {seed}");
    }
    let is_caught = (0..SEEDS).any(|seed| {
        let found = play(seed, &[rule]);
        println!("without {rule:?}, under seed {seed}: {found:#?}");
        found.contains_key(&expected)
    });
    assert!(is_caught, "without {rule:?} there is no {expected:?}");
}
