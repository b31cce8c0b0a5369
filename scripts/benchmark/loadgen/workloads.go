package main

import (
	"fmt"
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// produceWorkload times producers alone, and reads everything back afterwards.
func produceWorkload(o options) (r result) {
	l := setUp(o)
	defer l.tearDown()
	r.measure(o.pids, func() int64 { return l.flood(nil) })
	l.catchUp().stop(l.acked)
	return r
}

// tailWorkload times producers and consumers together, until the last record is read.
func tailWorkload(o options) (r result) {
	l := setUp(o)
	defer l.tearDown()
	group := l.catchUp()
	r.measure(o.pids, func() int64 {
		records := l.flood(group.read)
		group.read.await(l.acked.count())
		return records
	})
	group.stop(l.acked)
	return r
}

// backlogWorkload fills a topic, then times consumers that read it from the start, over and over.
func backlogWorkload(o options) (r result) {
	l := setUp(o)
	defer l.tearDown()
	l.flood(nil)
	syscall.Sync()
	for r.Seconds < o.duration.Seconds()/2 {
		var group *consumers
		r.measure(o.pids, func() int64 {
			group = l.catchUp()
			return group.read.count()
		})
		group.stop(l.acked)
	}
	return r
}

// latencyWorkload times each record from when it was due to be sent until a consumer has it.
func latencyWorkload(o options) (r result) {
	l := setUp(o)
	defer l.tearDown()
	group, frames := l.catchUp(), l.singles()
	r.measure(o.pids, func() int64 {
		records := l.pace(frames)
		group.read.await(l.acked.count())
		return records
	})
	group.stop(l.acked)
	slices.Sort(group.latencies)
	r.P50Millis = percentileMillis(group.latencies, 50)
	r.P99Millis = percentileMillis(group.latencies, 99)
	return r
}

func percentileMillis(sorted []time.Duration, percent float64) float64 {
	rank := int(math.Ceil(float64(len(sorted)) * percent / 100))
	return sorted[rank-1].Seconds() * 1000
}

// firstWriteWorkload prints a line, polls for a broker that is yet to start, creates a topic and
// reports when its first record was acknowledged.
func firstWriteWorkload(o options) (r result) {
	b := newBatch(-1, -1, 1)
	b.seal(-1, untimed)
	request := newProduceRequest(o.topic, map[int32]batch{0: b})
	fmt.Println("polling")

	c, err := dial(o.nodes[0])
	for err != nil {
		sleepUntil(sinceStart() + pollInterval)
		c, err = dial(o.nodes[0])
	}
	createTopic(c, spreadTopic(o, 1))
	untilReady("Produce", func() int16 {
		return mustCall[*kmsg.ProduceResponse](c, request).Topics[0].Partitions[0].ErrorCode
	})
	r.Bytes = recordBytes
	r.AckedAtUnix = float64(time.Now().UnixMicro()) / 1e6
	return r
}
