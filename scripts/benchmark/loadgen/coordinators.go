package main

import "github.com/twmb/franz-go/pkg/kmsg"

// What a coordinator is found by.
const (
	groupKey       = 0
	transactionKey = 1
)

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

// setUpInternalTopic makes the brokers create it, and switches its syncs on or off.
func setUpInternalTopic(o options, admin *conn, keyType int8, topic string) {
	must(dialCoordinator(o, keyType, o.topic).Close())
	awaitInSync(admin, topic)
	alterTopic(o, admin, topic, "flush.messages", flushMessages(o))
}
