package main

import (
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	memberCount = 200
	// Members hear of a rebalance by heartbeat. At the usual interval, that is all one would measure.
	heartbeatInterval = 50 * time.Millisecond
)

// settleWorkload times new groups, from when all members start to join until each has its partition.
func settleWorkload(play func(*member)) func(options) result {
	return func(o options) (r result) {
		o.partitions = memberCount
		_, tearDown := setUpCoordinated(o, groupKey)
		defer tearDown()
		for ; r.Seconds < o.duration.Seconds()/2; r.Operations++ {
			members, settled := gather(o, fmt.Sprintf("%s-%d", o.topic, r.Operations))
			var running sync.WaitGroup
			r.measure(o, func() int64 {
				for _, m := range members {
					running.Go(func() { play(m) })
				}
				<-settled
				return 0
			})
			running.Wait()
			for _, m := range members {
				must(m.Close())
			}
		}
		return r
	}
}

// gather connects the members of a group to a coordinator that is ready for them.
func gather(o options, group string) (members []*member, settled <-chan struct{}) {
	h := newHoldings(memberCount)
	for i := range memberCount {
		members = append(members, &member{dialCoordinator(o, groupKey, group), h, i, group, o.topic})
	}
	untilReady("OffsetFetch", func() int16 {
		request := &kmsg.OffsetFetchRequest{Version: 7, Group: group}
		return mustCall[*kmsg.OffsetFetchResponse](members[0].conn, request).ErrorCode
	})
	return members, h.settled
}

// holdings are the partitions that each member believes to be its own.
type holdings struct {
	mutex   sync.Mutex
	held    [][]int32
	settled chan struct{} // closed once every member has one, and no two have the same
}

func newHoldings(members int) *holdings {
	return &holdings{held: make([][]int32, members), settled: make(chan struct{})}
}

func (h *holdings) note(member int, partitions []int32) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.held[member] = partitions
	if h.isSettled() || slices.ContainsFunc(h.held, func(each []int32) bool { return len(each) != 1 }) {
		return
	}
	all := slices.Concat(h.held...)
	slices.Sort(all)
	if len(slices.Compact(all)) == len(h.held) {
		close(h.settled)
	}
}

func (h *holdings) isSettled() bool {
	select {
	case <-h.settled:
		return true
	default:
		return false
	}
}

type member struct {
	*conn
	*holdings
	index        int
	group, topic string
}

// playClassic takes part in the classic protocol until the group has settled, and then leaves.
func (m *member) playClassic() {
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: []string{m.topic}}).AppendTo(nil)
	join := &kmsg.JoinGroupRequest{
		Version: 7, Group: m.group, SessionTimeoutMillis: timeoutMillis, RebalanceTimeoutMillis: timeoutMillis,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "roundrobin", Metadata: subscription}},
	}
	for !m.isSettled() {
		m.note(m.index, nil)
		joined := mustCall[*kmsg.JoinGroupResponse](m.conn, join)
		join.MemberID = joined.MemberID
		if joined.ErrorCode == memberIDRequired {
			continue
		}
		requireSuccess("JoinGroup", joined.ErrorCode)
		code := m.sync(joined)
		beat := &kmsg.HeartbeatRequest{Version: 4, Group: m.group, Generation: joined.Generation, MemberID: joined.MemberID}
		for code != rebalanceInProgress && !m.isSettled() {
			requireSuccess("SyncGroup or Heartbeat", code)
			time.Sleep(heartbeatInterval)
			code = mustCall[*kmsg.HeartbeatResponse](m.conn, beat).ErrorCode
		}
	}
	leave := &kmsg.LeaveGroupRequest{Version: 2, Group: m.group, MemberID: join.MemberID}
	requireSuccess("LeaveGroup", mustCall[*kmsg.LeaveGroupResponse](m.conn, leave).ErrorCode)
}

func (m *member) sync(joined *kmsg.JoinGroupResponse) (errorCode int16) {
	request := &kmsg.SyncGroupRequest{Version: 4, Group: m.group, Generation: joined.Generation, MemberID: joined.MemberID}
	// Only the leader is given the list.
	for i, each := range joined.Members {
		share := kmsg.ConsumerMemberAssignmentTopic{Topic: m.topic}
		for partition := i; partition < memberCount; partition += len(joined.Members) {
			share.Partitions = append(share.Partitions, int32(partition))
		}
		assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{share}}
		request.GroupAssignment = append(request.GroupAssignment,
			kmsg.SyncGroupRequestGroupAssignment{MemberID: each.MemberID, MemberAssignment: assignment.AppendTo(nil)})
	}
	response := mustCall[*kmsg.SyncGroupResponse](m.conn, request)
	if response.ErrorCode == 0 {
		var own kmsg.ConsumerMemberAssignment
		must(own.ReadFrom(response.MemberAssignment))
		m.note(m.index, own.Topics[0].Partitions)
	}
	return response.ErrorCode
}

// playConsumer does the same in the protocol of KIP-848. It acknowledges an assignment at once.
func (m *member) playConsumer() {
	id := rand.Text()
	newBeat := func(epoch int32) *kmsg.ConsumerGroupHeartbeatRequest {
		return &kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: m.group, MemberID: id, MemberEpoch: epoch, RebalanceTimeoutMillis: -1,
		}
	}
	beat := newBeat(0)
	beat.RebalanceTimeoutMillis, beat.SubscribedTopicNames = timeoutMillis, []string{m.topic}
	beat.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	for !m.isSettled() {
		response := mustCall[*kmsg.ConsumerGroupHeartbeatResponse](m.conn, beat)
		requireSuccess("ConsumerGroupHeartbeat", response.ErrorCode)
		beat = newBeat(response.MemberEpoch)
		if response.Assignment == nil {
			time.Sleep(heartbeatInterval)
			continue
		}
		var own []int32
		beat.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for _, topic := range response.Assignment.Topics {
			own = append(own, topic.Partitions...)
			beat.Topics = append(beat.Topics,
				kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: topic.TopicID, Partitions: topic.Partitions})
		}
		m.note(m.index, own)
	}
	requireSuccess("Leaving", mustCall[*kmsg.ConsumerGroupHeartbeatResponse](m.conn, newBeat(-1)).ErrorCode)
}
