package main

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// transactionsWorkload times producers that each commit one transaction after another.
func transactionsWorkload(o options) (r result) {
	led, tearDown := setUpCoordinated(o, transactionKey)
	defer tearDown()

	transactors, committed := make([]*transactor, o.transactors), newLedger()
	// A lap reaches every partition. The first keeps the cost of a first write out of the measurement.
	lap := func(t *transactor, commit bool) (written []entry) {
		for range o.partitions / partitionsPerTransaction {
			written = append(written, t.transact(commit)...)
		}
		return written
	}
	for i := range transactors {
		first := int32(i) * o.partitions / int32(o.transactors)
		transactors[i] = startTransactor(o, fmt.Sprintf("%s-%d", o.topic, i), led, first)
		committed.add(lap(transactors[i], true))
	}
	var latencies []time.Duration
	r.measure(o, func() int64 {
		before := committed.count()
		latencies = commitInParallel(o, transactors, committed)
		return committed.count() - before
	})
	// Aborts give the reader something that it must not see. They come last, because each flush of
	// a partition that has had one costs Kafka a further sync.
	lap(transactors[0], false)
	committed.add(lap(transactors[0], true))
	must(verify(committed, readCommitted(o, led)))

	r.Operations = int64(len(latencies))
	r.noteLatencies(latencies)
	return r
}

// commitInParallel returns each transaction's time from its first write to the end of its commit.
func commitInParallel(o options, transactors []*transactor, committed *ledger) []time.Duration {
	deadline := time.Now().Add(o.duration)
	latencies := make([][]time.Duration, len(transactors))
	var running sync.WaitGroup
	for i, t := range transactors {
		running.Go(func() {
			for time.Now().Before(deadline) && committed.count()*o.valueBytes < o.maxBytes {
				start := time.Now()
				written := t.transact(true)
				latencies[i] = append(latencies[i], time.Since(start))
				committed.add(written)
			}
		})
	}
	running.Wait()
	return slices.Concat(latencies...)
}
