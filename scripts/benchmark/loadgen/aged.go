package main

import (
	"log"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// fillWorkload leaves a topic that holds so many bytes.
func fillWorkload(o options) (r result) {
	l := setUp(o)
	r.measure(o, func() int64 { return l.fill(o.storedBytes) })
	return r
}

// agedWorkload fills a topic, then times reads of one batch at random offsets, and then producers.
func agedWorkload(o options) (r result) {
	l := setUp(o)
	defer l.tearDown()
	l.fill(o.storedBytes)
	syscall.Sync()
	r.ReadsPerSecond = float64(l.readAtRandom()) / o.duration.Seconds()
	r.measure(o, func() int64 { return l.flood(nil) })
	return r
}

// readAtRandom checks each batch against its acknowledgement, and returns how many it has read.
func (l *load) readAtRandom() int64 {
	acked, deadline := l.acked.sorted(), time.Now().Add(l.duration)
	var running sync.WaitGroup
	var reads atomic.Int64
	for range consumerCount {
		c, request := mustDial(l.nodes[0]), newFetchRequest(l.topic, []int32{0})
		position := &request.Topics[0].Partitions[0]
		position.PartitionMaxBytes = 1
		running.Go(func() {
			for time.Now().Before(deadline) {
				wanted := acked[rand.N(len(acked))]
				position.Partition, position.FetchOffset = wanted.partition, wanted.offset
				answer := mustCall[*kmsg.FetchResponse](c, request).Topics[0].Partitions[0]
				requireSuccess("Fetch", answer.ErrorCode)
				if b, _ := cutBatch(answer.RecordBatches); b == nil || !b.intact() || entryOf(wanted.partition, b) != wanted {
					log.Fatalf("acknowledged %+v cannot be read", wanted)
				}
				reads.Add(1)
			}
		})
	}
	running.Wait()
	return reads.Load()
}
