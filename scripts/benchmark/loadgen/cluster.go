package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// nodes are the addresses of the nodes with ids 1 and up.
type nodes []string

func (n nodes) address(id int32) string { return n[id-1] }

// startingAt lists every node's id, from the given one round to the one before it.
func (n nodes) startingAt(id int32) (ids []int32) {
	count := int32(len(n))
	for i := range count {
		ids = append(ids, (id-1+i)%count+1)
	}
	return ids
}

type partitionState = kmsg.MetadataResponseTopicPartition

func newMetadataRequest(topic string) *kmsg.MetadataRequest {
	return &kmsg.MetadataRequest{Version: 9, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
}

// describe returns a topic's partitions in order, or none if the node does not know it yet.
func describe(c *conn, topic string) []partitionState {
	states := mustCall[*kmsg.MetadataResponse](c, newMetadataRequest(topic)).Topics[0].Partitions
	slices.SortFunc(states, func(a, b partitionState) int { return cmp.Compare(a.Partition, b.Partition) })
	return states
}

// awaitInSync describes a topic once every partition has a leader and a full ISR.
func awaitInSync(c *conn, topic string) []partitionState {
	lacking := func(s partitionState) bool { return s.Leader < 0 || len(s.ISR) < len(s.Replicas) }
	for {
		states := describe(c, topic)
		if len(states) > 0 && !slices.ContainsFunc(states, lacking) {
			return states
		}
		time.Sleep(retryInterval)
	}
}

// raftTerm is a leader of the metadata quorum, and its epoch.
type raftTerm struct{ leader, epoch int32 }

// awaitQuorum returns the Raft leader's term once every node is a voter that has caught up.
func awaitQuorum(c *conn, nodeCount int) raftTerm {
	request := &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{
		Topic:      "__cluster_metadata",
		Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: 0}},
	}}}
	for ; ; time.Sleep(retryInterval) {
		response := mustCall[*kmsg.DescribeQuorumResponse](c, request)
		if response.ErrorCode != 0 || response.Topics[0].Partitions[0].ErrorCode != 0 {
			continue
		}
		quorum, caughtUp := response.Topics[0].Partitions[0], 0
		for _, voter := range quorum.CurrentVoters {
			if voter.LogEndOffset >= quorum.HighWatermark {
				caughtUp++
			}
		}
		if caughtUp == nodeCount {
			return raftTerm{quorum.LeaderID, quorum.LeaderEpoch}
		}
	}
}
