package main

import (
	"cmp"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	committerCount      = 32
	partitionsPerCommit = 4
)

// offsetsWorkload times consumers that each commit one set of offsets after another.
func offsetsWorkload(o options) (r result) {
	_, tearDown := setUpCoordinated(o, groupKey)
	defer tearDown()

	committers := make([]*committer, committerCount)
	for i := range committers {
		committers[i] = startCommitter(o, fmt.Sprintf("%s-%d", o.topic, i))
	}
	r.measure(o, func() int64 {
		var running sync.WaitGroup
		deadline := time.Now().Add(o.duration)
		for _, c := range committers {
			running.Go(func() {
				for time.Now().Before(deadline) {
					c.offset++
					requireSuccess("OffsetCommit", c.commit())
				}
			})
		}
		running.Wait()
		return 0
	})
	for _, c := range committers {
		c.verify()
		r.Operations += c.offset
	}
	return r
}

// committer is the one consumer of a group, which assigns its partitions by itself.
type committer struct {
	*conn
	request *kmsg.OffsetCommitRequest
	offset  int64
}

func startCommitter(o options, group string) *committer {
	topic := kmsg.OffsetCommitRequestTopic{Topic: o.topic}
	for partition := range int32(partitionsPerCommit) {
		topic.Partitions = append(topic.Partitions,
			kmsg.OffsetCommitRequestTopicPartition{Partition: partition, LeaderEpoch: -1})
	}
	c := &committer{conn: dialCoordinator(o, groupKey, group), request: &kmsg.OffsetCommitRequest{
		Version: 8, Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{topic},
	}}
	untilReady("OffsetCommit", c.commit)
	return c
}

func (c *committer) commit() (errorCode int16) {
	for i := range c.request.Topics[0].Partitions {
		c.request.Topics[0].Partitions[i].Offset = c.offset
	}
	for _, answer := range mustCall[*kmsg.OffsetCommitResponse](c.conn, c.request).Topics[0].Partitions {
		errorCode = cmp.Or(errorCode, answer.ErrorCode)
	}
	return errorCode
}

func (c *committer) verify() {
	response := mustCall[*kmsg.OffsetFetchResponse](c.conn, &kmsg.OffsetFetchRequest{Version: 7, Group: c.request.Group})
	requireSuccess("OffsetFetch", response.ErrorCode)
	matching := 0
	for _, stored := range response.Topics[0].Partitions {
		if stored.Offset == c.offset {
			matching++
		}
	}
	if matching != partitionsPerCommit {
		log.Fatalf("%s committed offset %d, but has %+v", c.request.Group, c.offset, response.Topics)
	}
}
