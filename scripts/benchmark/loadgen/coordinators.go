package main

import "github.com/twmb/franz-go/pkg/kmsg"

// What a coordinator is found by.
const (
	groupKey       = 0
	transactionKey = 1
)

var internalTopics = map[int8]string{groupKey: "__consumer_offsets", transactionKey: "__transaction_state"}

func dialCoordinator(o options, keyType int8, key string) *conn {
	c, node := mustDial(o.nodes[0]), int32(0)
	request := &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: key, CoordinatorType: keyType}
	untilReady("FindCoordinator", func() int16 {
		response := mustCall[*kmsg.FindCoordinatorResponse](c, request)
		node = response.NodeID
		return response.ErrorCode
	})
	must(c.Close())
	return mustDial(o.nodes.address(node))
}

// setUpCoordinated creates the workload's topic, makes the brokers create their coordinators' topic,
// and switches the syncs of both on or off. It returns the partitions that each node leads.
func setUpCoordinated(o options, keyType int8) (led map[int32][]int32, tearDown func()) {
	admin, internal := mustDial(o.nodes[0]), internalTopics[keyType]
	createTopic(admin, spreadTopic(o))
	led = awaitLeaders(o, admin)
	must(dialCoordinator(o, keyType, o.topic).Close())
	awaitInSync(admin, internal)
	alterTopic(o, admin, internal, "flush.messages", flushMessages(o))
	return led, func() { deleteTopic(admin, o.topic) }
}
