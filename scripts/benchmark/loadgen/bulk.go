package main

import (
	"context"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The workloads in this file write and read as fast as an ordinary client can, with its defaults.

const (
	// A lagging consumer is held this far behind. That is still well past the tail cache after
	// what its client fetches ahead, which is a megabyte or two of each partition.
	leastLagBytes = 4 * tailCacheBytes
	// Its producer waits when it is this far ahead.
	mostLagBytes = leastLagBytes + maxLagBytes
)

// bulkClient is a client library that has written a first record to an application's topic.
type bulkClient interface {
	// produce stops at whichever limit comes first, and waits for the acknowledgements.
	produce(records int64, limit time.Duration)
	// consume reads from offset 0 with a new consumer.
	consume(records int64) (valueBytes int64, disconnect func())
}

// bulkWorkload times producers, and then one consumer that reads their records back.
func bulkWorkload(o options) (r result) {
	a := newApplication(o)
	defer a.finish()
	clients := make([]bulkClient, o.producers)
	for i := range clients {
		if o.client == "franz-go" {
			clients[i] = franz{a, a.newProducer()}
		} else {
			clients[i] = startDriver(a)
		}
	}
	flood := func() int64 {
		before := a.acked.Load()
		var running sync.WaitGroup
		for _, client := range clients {
			running.Go(func() { client.produce(o.maxBytes/o.valueBytes/int64(o.producers), o.duration) })
		}
		running.Wait()
		return a.acked.Load() - before
	}
	if o.client == "java" {
		// The client's own JIT compiler needs a warm-up too.
		flood()
		_, disconnect := a.readAll(clients[0])
		disconnect()
	}
	r.measure(a.options, flood)
	r.Read = timeBacklog(a.options, func() (int64, func()) { return a.readAll(clients[0]) })
	return r
}

// readAll fails the run unless the client reads as much as was acknowledged.
func (a *application) readAll(client bulkClient) (records int64, disconnect func()) {
	records = a.acked.Load()
	valueBytes, disconnect := client.consume(records)
	a.requireAllRead(valueBytes)
	return records, disconnect
}

func (a *application) requireAllRead(valueBytes int64) {
	if acked := a.acked.Load() * a.valueBytes; valueBytes != acked {
		log.Fatalf("%d bytes of values were acknowledged and %d were read", acked, valueBytes)
	}
}

// laggingWorkload times a producer together with a consumer that stays far behind it. It counts
// the records that the consumer has read meanwhile.
func laggingWorkload(o options) (r result) {
	a := newApplication(o)
	defer a.finish()
	producer := franz{a, a.newProducer()}
	producer.produce(leastLagBytes/o.valueBytes, patience)
	consumer := a.newConsumer()
	defer consumer.Close()

	var readBytes atomic.Int64
	lagBytes := func() int64 { return a.acked.Load()*o.valueBytes - readBytes.Load() }
	r.measure(o, func() int64 {
		var isWritten atomic.Bool
		go func() {
			end := sinceStart() + o.duration
			producer.produceWhile(func(sent int64) bool {
				for lagBytes() > mostLagBytes {
					time.Sleep(pollInterval)
				}
				return sent*o.valueBytes < o.maxBytes && sinceStart() < end
			})
			isWritten.Store(true)
		}()
		for !isWritten.Load() || lagBytes() > leastLagBytes {
			if lagBytes() > leastLagBytes {
				readBytes.Add(poll(consumer))
			} else {
				time.Sleep(pollInterval)
			}
		}
		return readBytes.Load() / o.valueBytes
	})
	for lagBytes() > 0 {
		readBytes.Add(poll(consumer))
	}
	a.requireAllRead(readBytes.Load())
	return r
}

// franz is franz-go as a bulkClient.
type franz struct {
	*application
	producer *kgo.Client
}

func (f franz) produce(records int64, limit time.Duration) {
	end := sinceStart() + limit
	f.produceWhile(func(sent int64) bool { return sent < records && sinceStart() < end })
}

func (f franz) produceWhile(goesOn func(sent int64) bool) {
	count := func(_ *kgo.Record, err error) {
		must(err)
		f.acked.Add(1)
	}
	for sent := int64(0); goesOn(sent); sent++ {
		f.producer.Produce(context.Background(), f.newRecord(0), count)
	}
	must(f.producer.Flush(context.Background()))
}

func (f franz) consume(records int64) (valueBytes int64, disconnect func()) {
	consumer := f.newConsumer()
	for valueBytes < records*f.valueBytes {
		valueBytes += poll(consumer)
	}
	return valueBytes, consumer.Close
}

// newConsumer reads every partition from offset 0, outside any group.
func (a *application) newConsumer() *kgo.Client {
	starts := map[int32]kgo.Offset{}
	for _, partition := range a.allPartitions() {
		starts[partition] = kgo.NewOffset().At(0)
	}
	return a.newClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{a.topic: starts}))
}

func poll(consumer *kgo.Client) (valueBytes int64) {
	fetches := consumer.PollFetches(context.Background())
	must(fetches.Err())
	fetches.EachRecord(func(record *kgo.Record) { valueBytes += int64(len(record.Value)) })
	return valueBytes
}
