package main

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Kafka's controller takes at most 10,000 records for one request.
	partitionsPerWideTopic = 1000
	// restPause lets a broker finish what the creation has left to do.
	restPause = 5 * time.Second
)

// wideWorkload creates many partitions and times that until each has taken a write. It then
// measures the broker at rest, and leaves the topics in place.
func wideWorkload(o options) (r result) {
	start := time.Now()
	createWide(o, mustDial(o.nodes[0]))
	r.ReadyMillis = time.Since(start).Seconds() * 1000
	time.Sleep(restPause)
	r.measure(o, func() int64 {
		time.Sleep(o.duration)
		return 0
	})
	return r
}

// failoverWorkload times how long the partitions of a killed node take no writes. The caller kills
// the node whose id this prints.
func failoverWorkload(o options) (r result) {
	term := awaitQuorum(mustDial(o.nodes[0]), len(o.nodes))
	victim, admin := o.nodes.startingAt(term.leader)[1], mustDial(o.nodes.address(term.leader))
	orphans := places{}
	for topic := range createWide(o, admin) {
		for _, state := range awaitInSync(admin, topic) {
			if state.Leader == victim {
				orphans[topic] = append(orphans[topic], state.Partition)
			}
		}
	}
	time.Sleep(restPause)

	witness := mustDial(o.nodes.address(victim))
	fmt.Println(victim)
	_, _ = witness.Read(make([]byte, 1)) // it ends with the process
	start := time.Now()
	writeEverywhere(o, admin, orphans)
	r.OutageMillis = time.Since(start).Seconds() * 1000
	return r
}

// places are partitions by their topic.
type places map[string][]int32

func createWide(o options, admin *conn) places {
	all, each := places{}, o
	for first := int32(0); first < o.partitions; first += partitionsPerWideTopic {
		each.topic = fmt.Sprintf("%s-%d", o.topic, first)
		each.partitions = min(partitionsPerWideTopic, o.partitions-first)
		createTopic(admin, spreadTopic(each))
		all[each.topic] = each.allPartitions()
	}
	writeEverywhere(o, admin, all)
	return all
}

// writeEverywhere returns once each of the partitions has acknowledged a record.
func writeEverywhere(o options, admin *conn, wanted places) {
	b := shape{valueBytes: 100}.newBatch(-1, -1, 1)
	b.seal(-1, untimed)
	for _, topic := range slices.Sorted(maps.Keys(wanted)) {
		unwritten := map[int32]bool{}
		for _, partition := range wanted[topic] {
			unwritten[partition] = true
		}
		for pause := time.Duration(0); len(unwritten) > 0; pause = 10 * retryInterval {
			time.Sleep(pause)
			shares := map[int32]map[int32]batch{}
			for _, state := range describe(admin, topic) {
				if unwritten[state.Partition] && state.Leader >= 0 {
					if shares[state.Leader] == nil {
						shares[state.Leader] = map[int32]batch{}
					}
					shares[state.Leader][state.Partition] = b
				}
			}
			for leader, share := range shares {
				for _, partition := range tryToWrite(o.nodes.address(leader), newProduceRequest(topic, share)) {
					delete(unwritten, partition)
				}
			}
		}
	}
}

func tryToWrite(address string, request *kmsg.ProduceRequest) (acked []int32) {
	c, err := dial(address)
	if err != nil {
		return nil
	}
	defer c.Close()
	response, err := call[*kmsg.ProduceResponse](c, request)
	if err != nil {
		return nil
	}
	for _, answer := range response.Topics[0].Partitions {
		if answer.ErrorCode == 0 {
			acked = append(acked, answer.Partition)
		}
	}
	return acked
}
