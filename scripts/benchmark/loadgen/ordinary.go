package main

import (
	"context"
	"log"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The workloads in this file use franz-go's client as an application would, with its defaults.

const (
	steadyProducers = 2
	// A paced producer wakes up this often, and sends the records that have become due.
	paceStep = time.Millisecond
	// Each trickling partition gets a record this often.
	trickleInterval = time.Second
)

// application is a new topic, and the clients that write to it.
type application struct {
	options
	admin *conn
	// The values are parts of this, which is so long that they seldom overlap within a batch.
	noise []byte
	acked atomic.Int64
}

func newApplication(o options) *application {
	if o.retentionBytes > 0 {
		o.configs = map[string]string{
			"retention.bytes":      strconv.FormatInt(o.retentionBytes, 10),
			"segment.bytes":        strconv.FormatInt(o.retentionBytes/8, 10),
			"file.delete.delay.ms": "200",
		}
	}
	a := &application{options: o, admin: mustDial(o.nodes[0]), noise: randomBytes(32 << 20)}
	createTopic(a.admin, spreadTopic(o))
	awaitLeaders(o, a.admin)
	return a
}

// newProducer returns once the client has written a first record.
func (a *application) newProducer(changes ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(changes, kgo.SeedBrokers(a.nodes...), kgo.DefaultProduceTopic(a.topic))...)
	must(err)
	a.sendAndWait(client)
	return client
}

// newRecord has a value of its own, so that the client's compression finds nothing to save.
func (a *application) newRecord(partition int32) *kgo.Record {
	start := rand.Int64N(int64(len(a.noise)) - a.valueBytes)
	return &kgo.Record{Value: a.noise[start : start+a.valueBytes], Partition: partition}
}

func (a *application) sendAndWait(client *kgo.Client) {
	must(client.ProduceSync(context.Background(), a.newRecord(0)).FirstErr())
	a.acked.Add(1)
}

// pace sends `rate` records a second for the run's duration, and returns how long after it was due
// each one was acknowledged.
func (a *application) pace(client *kgo.Client, rate int) []time.Duration {
	latencies := make([]time.Duration, int(a.duration.Seconds()*float64(rate)))
	start := sinceStart()
	for n := range latencies {
		due := start + (time.Duration(n) * time.Second / time.Duration(rate)).Truncate(paceStep)
		time.Sleep(due - sinceStart())
		client.Produce(context.Background(), a.newRecord(int32(n)%a.partitions), func(_ *kgo.Record, err error) {
			must(err)
			latencies[n] = sinceStart() - due
			a.acked.Add(1)
		})
	}
	must(client.Flush(context.Background()))
	return latencies
}

// finish checks that the topic ends where the acknowledgements say, and deletes it.
func (a *application) finish() {
	request := &kmsg.ListOffsetsRequest{Version: 4, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: a.topic}}}
	for _, partition := range a.allPartitions() {
		latest := kmsg.ListOffsetsRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: -1}
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, latest)
	}
	var stored int64
	for _, partition := range mustCall[*kmsg.ListOffsetsResponse](a.admin, request).Topics[0].Partitions {
		requireSuccess("ListOffsets", partition.ErrorCode)
		stored += partition.Offset
	}
	if stored != a.acked.Load() {
		log.Fatalf("%d records were acknowledged, but the topic has had %d", a.acked.Load(), stored)
	}
	deleteTopic(a.admin, a.topic)
}

// steadyWorkload times the acknowledgements of two producers that each keep to the rate.
func steadyWorkload(o options) (r result) {
	a := newApplication(o)
	defer a.finish()
	var changes []kgo.Opt
	if o.noLinger {
		changes = append(changes, kgo.ProducerLinger(0))
	}
	var clients []*kgo.Client
	for range steadyProducers {
		clients = append(clients, a.newProducer(changes...))
	}
	each := make([][]time.Duration, len(clients))
	r.measure(o, func() int64 {
		var running sync.WaitGroup
		for i, client := range clients {
			running.Go(func() { each[i] = a.pace(client, o.rate) })
		}
		running.Wait()
		return int64(len(each) * len(each[0]))
	})
	r.noteLatencies(append(each[0], each[1]...))
	return r
}

// waitingWorkload is one producer that waits for each record before it sends the next.
func waitingWorkload(o options) (r result) {
	a := newApplication(o)
	defer a.finish()
	client := a.newProducer()
	var latencies []time.Duration
	r.measure(o, func() int64 {
		for end := sinceStart() + o.duration; sinceStart() < end && int64(len(latencies))*o.valueBytes < o.maxBytes; {
			start := sinceStart()
			a.sendAndWait(client)
			latencies = append(latencies, sinceStart()-start)
		}
		return int64(len(latencies))
	})
	r.noteLatencies(latencies)
	r.Operations, r.RetainedBytes = int64(len(latencies)), o.retentionBytes
	return r
}

// trickleWorkload is one busy partition under retention, beside many that each get a record now and
// then and keep it. Every extent thus holds something of every partition.
func trickleWorkload(o options) (r result) {
	quietOptions, busyOptions := o, o
	quietOptions.topic, quietOptions.retentionBytes = o.topic+"-quiet", 0
	busyOptions.partitions = 1
	quiet, busy := newApplication(quietOptions), newApplication(busyOptions)
	defer quiet.finish()
	defer busy.finish()
	quietClient := quiet.newProducer(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	busyClient := busy.newProducer()
	r.measure(o, func() int64 {
		var running sync.WaitGroup
		running.Go(func() { quiet.pace(quietClient, int(time.Duration(o.partitions)*time.Second/trickleInterval)) })
		r.noteLatencies(busy.pace(busyClient, o.rate))
		running.Wait()
		return quiet.acked.Load() + busy.acked.Load()
	})
	r.RetainedBytes = o.retentionBytes + quiet.acked.Load()*o.valueBytes
	return r
}
