package main

import (
	"strconv"
	"sync"
	"time"
)

const (
	// laps is how many times over each partition's size limit is written.
	laps              = 10
	leastSegmentBytes = 1 << 20
	// maxFramingBytes covers a record's framing and its share of a batch's header.
	maxFramingBytes = 16
)

// retentionWorkload writes ten times retention.bytes through each partition, and times each tenth.
func retentionWorkload(o options) (r result) {
	limit := o.maxBytes / laps / int64(o.partitions)
	o.configs = map[string]string{
		"retention.bytes":      strconv.FormatInt(limit, 10),
		"segment.bytes":        strconv.FormatInt(max(limit/8, leastSegmentBytes), 10),
		"file.delete.delay.ms": "200",
	}
	l := setUp(o)
	defer l.tearDown()

	var timing sync.WaitGroup
	var seconds []float64
	timing.Go(func() { seconds = timeLaps(l.acked, o.maxBytes/laps/o.valueBytes) })
	r.measure(o, func() int64 { return l.fill(o.maxBytes) })
	timing.Wait()
	r.SecondLapSeconds, r.LastLapSeconds = seconds[1], seconds[laps-1]
	r.RetainedBytes = limit * int64(o.partitions)

	kept, starts := l.acked.newest(limit / (o.valueBytes + maxFramingBytes))
	must(verify(kept, readBackFrom(o, starts)))
	return r
}

func timeLaps(acked *ledger, recordsPerLap int64) (seconds []float64) {
	start := time.Now()
	for lap := range int64(laps) {
		acked.await((lap + 1) * recordsPerLap)
		end := time.Now()
		seconds, start = append(seconds, end.Sub(start).Seconds()), end
	}
	return seconds
}
