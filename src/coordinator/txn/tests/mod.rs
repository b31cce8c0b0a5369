//! Scenarios for the id `id`, one command a line. After `->` stand all replies that it releases.
//!
//! `1.0` is a producer id with its epoch. `commit` and `abort` use transaction version 1, and
//! `commit2` and `abort2` version 2. `markers` delivers the markers that are due. The transaction
//! timeout is one minute.

mod script;

use script::check;

#[test]
fn transaction_version_1_keeps_its_epoch() {
    check(
        "init -> 1.0
         commit 1.0 -> WrongState
         abort 1.0 -> WrongState
         add 1.0 t0 -> ok
         add 1.0 t1,u0 -> ok
         show -> Ongoing 1.0 t0 t1 u0
         commit 1.0 -> 1.0
         show -> PrepareCommit 1.0 t0 t1 u0
         markers -> Commit 1.0 t0 t1 u0
         commit 1.0 -> 1.0
         abort 1.0 -> WrongState
         add 1.0 t1 -> ok
         abort 1.0 -> 1.0
         markers -> Abort 1.0 t1
         show -> CompleteAbort 1.0",
    );
}

#[test]
fn transaction_version_2_tells_a_retry_from_the_next_transaction() {
    check(
        "init -> 1.0
         add 1.0 t0 -> ok
         commit2 1.0 -> 1.1
         markers -> Commit 1.1 t0
         commit2 1.0 -> 1.1
         abort2 1.0 -> WrongState
         commit2 1.1 -> WrongState
         add 1.0 t0 -> Fenced
         add 1.1 t0 -> ok
         commit2 1.0 -> Fenced
         abort2 1.1 -> 1.2
         markers -> Abort 1.2 t0
         abort2 1.2 -> 1.3
         markers -> Abort 1.3",
    );
}

#[test]
fn a_new_producer_aborts_and_fences_the_old_one() {
    check(
        "init -> 1.0
         add 1.0 t0 -> ok
         init -> Concurrent
         markers -> Abort 1.1 t0
         init -> 1.2
         add 1.0 t0 -> Fenced
         commit 1.0 -> Fenced
         init 1.0 -> Fenced
         add 9.2 t0 -> UnknownProducer",
    );
}

#[test]
fn a_fenced_producer_is_not_given_the_epoch_of_one_on_transaction_version_1() {
    check(
        "init -> 1.0
         init -> 1.1
         add 1.1 t0 -> ok
         commit 1.1 -> 1.1
         markers -> Commit 1.1 t0
         commit2 1.0 -> Fenced",
    );
}

#[test]
fn a_bump_can_be_retried_even_with_the_next_coordinator() {
    check(
        "init -> 1.0
         init 1.0 -> 1.1
         restart
         init 1.0 -> 1.1
         init 1.1 -> 1.2
         init 1.0 -> Fenced
         init 2.2 -> Fenced",
    );
}

#[test]
fn a_timeout_counts_from_the_first_partition_and_across_restarts() {
    check(
        "init -> 1.0
         advance 100s
         add 1.0 t0 -> ok
         advance 30s
         add 1.0 t1 -> ok
         restart
         advance 29s
         markers
         advance 1s
         markers -> Abort 1.1 t0 t1
         commit 1.0 -> Fenced
         init 1.0 -> 1.1",
    );
}

#[test]
fn a_request_waits_a_little_for_the_markers() {
    check(
        "init -> 1.0
         add 1.0 t0 -> ok
         commit 1.0 -> 1.0
         add 1.0 t1
         markers -> Commit 1.0 t0, ok
         commit 1.0 -> 1.0
         add 1.0 t0
         advance 1s -> Concurrent
         show -> PrepareCommit 1.0 t1",
    );
}

#[test]
fn a_decision_outlives_its_coordinator_and_its_timeout() {
    check(
        "init -> 1.0
         add 1.0 t0 -> ok
         commit2 1.0 -> 1.1
         restart
         advance 700000s
         sweep
         markers -> Commit 1.1 t0
         restart
         markers
         commit2 1.0 -> 1.1",
    );
}

#[test]
fn an_idle_id_expires_after_a_week() {
    check(
        "init -> 1.0
         advance 604799s
         sweep
         show -> Empty 1.0
         advance 1s
         sweep
         show -> none
         add 1.0 t0 -> UnknownProducer
         init -> 2.0",
    );
}

#[test]
fn the_last_epoch_leads_to_a_new_producer_id_at_a_commit() {
    check(
        "init -> 1.0
         set-epoch 32766
         add 1.32766 t0 -> ok
         commit2 1.32766 -> 2.0
         restart
         markers -> Commit 1.32767 t0
         commit2 1.32766 -> 2.0
         add 1.32767 t0 -> UnknownProducer
         add 2.0 t0 -> ok",
    );
}

#[test]
fn the_last_epoch_leads_to_a_new_producer_id_at_a_bump() {
    check(
        "init -> 1.0
         set-epoch 32766
         init 1.32766 -> 2.0
         init 1.32766 -> 2.0
         set-epoch 32766
         add 2.32766 t0 -> ok
         advance 60s
         markers -> Abort 2.32767 t0
         add 2.32767 t0 -> Fenced
         init -> 3.0",
    );
}

#[test]
fn slow_markers_fence_nobody() {
    check(
        "init -> 1.0
         add 1.0 t0 -> ok
         commit2 1.0 -> 1.1
         abort2 1.1
         advance 1s -> Concurrent
         markers -> Commit 1.1 t0
         set-epoch 32766
         abort2 1.32766 -> 2.0
         add 2.0 t0
         abort2 2.0
         init 2.0
         advance 1s -> Concurrent, Concurrent, Concurrent",
    );
}

#[test]
fn a_producer_goes_on_after_a_timeout_in_its_last_epoch() {
    check(
        "init -> 1.0
         set-epoch 32766
         add 1.32766 t0 -> ok
         advance 60s
         markers -> Abort 1.32767 t0
         abort2 1.32766 -> 2.0
         abort2 1.32766 -> 2.0
         add 2.0 t0 -> ok",
    );
}
