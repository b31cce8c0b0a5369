package main

import (
	"log"
	"slices"
	"time"
)

// Kafka's error codes.
const (
	unknownTopicOrPartition   = 3
	leaderNotAvailable        = 5
	notLeaderOrFollower       = 6
	coordinatorLoadInProgress = 14
	coordinatorNotAvailable   = 15
	notCoordinator            = 16
	notEnoughReplicas         = 19
	rebalanceInProgress       = 27
	concurrentTransactions    = 51
	memberIDRequired          = 79
)

// notYet are those that a broker gives while a topic or a producer id is still on its way.
var notYet = []int16{
	unknownTopicOrPartition, leaderNotAvailable, notLeaderOrFollower,
	coordinatorLoadInProgress, coordinatorNotAvailable, notCoordinator,
}

const pollInterval = time.Millisecond

func requireSuccess(what string, errorCode int16) {
	if errorCode != 0 {
		log.Fatalf("%s failed with error code %d", what, errorCode)
	}
}

// untilReady repeats a step of the set-up, which returns an error code. Measured requests are
// never repeated.
func untilReady(what string, step func() int16) {
	code := step()
	for slices.Contains(notYet, code) {
		time.Sleep(pollInterval)
		code = step()
	}
	requireSuccess(what, code)
}
