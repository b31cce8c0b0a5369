package main

import (
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// produceWorkload times producers alone, and reads everything back afterwards.
func produceWorkload(o options) (r result) {
	l := setUp(o)
	defer l.tearDown()
	r.measure(o, func() int64 { return l.flood(nil) })
	l.catchUp().stop(l.acked)
	return r
}

// tailWorkload times producers and consumers together, until each group has read the last record.
// It counts a record once, however many groups read it.
func tailWorkload(o options) (r result) {
	l := setUp(o)
	defer l.tearDown()
	groups := make([]*consumers, o.groups)
	for i := range groups {
		groups[i] = l.catchUp()
	}
	r.measure(o, func() int64 {
		records := l.flood(groups)
		for _, group := range groups {
			group.read.await(l.acked.count())
		}
		return records
	})
	for _, group := range groups {
		group.stop(l.acked)
	}
	return r
}

// backlogWorkload fills a topic, then times consumers that read it from the start, over and over.
// Meanwhile the producers go on at a fixed pace.
func backlogWorkload(o options) (r result) {
	l := setUp(o)
	defer l.tearDown()
	l.flood(nil)
	syscall.Sync()
	for r.Seconds < o.duration.Seconds()/2 {
		var group *consumers
		var writing sync.WaitGroup
		var isDrained atomic.Bool
		writing.Go(func() { l.pace(func(time.Duration) bool { return !isDrained.Load() }) })
		r.measure(o, func() int64 {
			group = l.catchUp()
			return group.read.count()
		})
		isDrained.Store(true)
		writing.Wait()
		group.read.await(l.acked.count())
		group.stop(l.acked)
	}
	return r
}

// latencyWorkload times each record from when it was due to be sent until a consumer has it.
func latencyWorkload(o options) result {
	l := setUp(o)
	l.sendSingles()
	return timeEachBatch(l)
}

// bulkLatencyWorkload does the same for full requests.
func bulkLatencyWorkload(o options) result {
	return timeEachBatch(setUp(o))
}

func timeEachBatch(l *load) (r result) {
	defer l.tearDown()
	group := l.catchUp()
	r.measure(l.options, func() int64 {
		records := l.pace(func(elapsed time.Duration) bool { return elapsed < l.duration })
		group.read.await(l.acked.count())
		return records
	})
	group.stop(l.acked)
	r.noteLatencies(group.latencies)
	return r
}

// firstWriteWorkload prints a line, polls for a broker that is yet to start, and reports when a
// record was acknowledged in the topic, which it may have to create.
func firstWriteWorkload(creates bool) func(options) result {
	return func(o options) (r result) {
		b := o.newBatch(-1, -1, 1)
		b.seal(-1, untimed)
		request := newProduceRequest(o.topic, map[int32]batch{0: b})
		fmt.Println("polling")

		c, err := dial(o.nodes[0])
		for err != nil {
			sleepUntil(sinceStart() + pollInterval)
			c, err = dial(o.nodes[0])
		}
		if creates {
			o.partitions = 1
			createTopic(c, spreadTopic(o))
		}
		untilReady("Produce", func() int16 {
			return mustCall[*kmsg.ProduceResponse](c, request).Topics[0].Partitions[0].ErrorCode
		})
		r.Bytes = o.valueBytes
		r.AckedAtUnix = float64(time.Now().UnixMicro()) / 1e6
		return r
	}
}
