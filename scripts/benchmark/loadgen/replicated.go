package main

import (
	"slices"
	"sync"
	"time"
)

// watchInterval is how often each node is asked for its ISR lists.
const watchInterval = 100 * time.Millisecond

// upsets are what a cluster does when it takes a node for dead.
type upsets struct {
	LeaderChanges int32 `json:"leader_changes"`
	ISRShrinks    int32 `json:"isr_shrinks"`
	RaftElections int32 `json:"raft_elections"`
}

// replicatedWorkload times producers against a cluster, and counts the upsets that they cause.
func replicatedWorkload(o options) (r result) {
	l := setUp(o)
	defer l.tearDown()
	stopWatching := watch(o, l.admin)
	r.measure(o, func() int64 { return l.flood(nil) })
	r.upsets = stopWatching()

	check := verify
	if l.wasDeposed() {
		check = verifyKept
	}
	must(check(l.acked, readBack(o, o.allPartitions())))
	return r
}

// watch counts upsets until stop is called. Epochs count themselves. A shrunken ISR must be seen,
// so every node is polled, and the one that saw the most is believed.
func watch(o options, admin *conn) (stop func() *upsets) {
	term, states := awaitQuorum(admin, len(o.nodes)), awaitInSync(admin, o.topic)
	done, shrinks := make(chan struct{}), make([]int32, len(o.nodes))
	var running sync.WaitGroup
	for i, address := range o.nodes {
		c := mustDial(address)
		running.Go(func() { shrinks[i] = pollShrinks(c, o.topic, states, done) })
	}
	return func() *upsets {
		close(done)
		running.Wait()
		return &upsets{
			RaftElections: awaitQuorum(admin, len(o.nodes)).epoch - term.epoch,
			LeaderChanges: countEpochs(states, describe(admin, o.topic)),
			ISRShrinks:    slices.Max(shrinks),
		}
	}
}

func pollShrinks(c *conn, topic string, before []partitionState, done <-chan struct{}) (count int32) {
	for last := false; !last; {
		select {
		case <-done:
			last = true
		case <-time.After(watchInterval):
		}
		after := describe(c, topic)
		count += countShrinks(before, after)
		before = after
	}
	return count
}

// countShrinks counts the replicas that have left an ISR.
func countShrinks(before, after []partitionState) (count int32) {
	for i, state := range before {
		for _, replica := range state.ISR {
			if !slices.Contains(after[i].ISR, replica) {
				count++
			}
		}
	}
	return count
}

// countEpochs counts the leader epochs that have begun.
func countEpochs(before, after []partitionState) (count int32) {
	for i, state := range before {
		count += after[i].LeaderEpoch - state.LeaderEpoch
	}
	return count
}
