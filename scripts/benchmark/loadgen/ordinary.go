package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The workloads in this file use franz-go's client as an application would, with its defaults.

const (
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

func (a *application) newClient(changes ...kgo.Opt) *kgo.Client {
	seeds := a.nodes
	if a.tlsAddress != "" {
		authority, err := os.ReadFile(a.authorityFile)
		must(err)
		trusted := x509.NewCertPool()
		trusted.AppendCertsFromPEM(authority)
		seeds, changes = nodes{a.tlsAddress}, append(changes, kgo.DialTLSConfig(&tls.Config{RootCAs: trusted}))
	}
	client, err := kgo.NewClient(append(changes, kgo.SeedBrokers(seeds...))...)
	must(err)
	return client
}

// newProducer returns once the client has written a first record.
func (a *application) newProducer(changes ...kgo.Opt) *kgo.Client {
	client := a.newClient(append(changes, kgo.DefaultProduceTopic(a.topic))...)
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
	request := &kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: a.topic}}}
	for _, partition := range a.allPartitions() {
		latest := kmsg.ListOffsetsRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: -1}
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, latest)
	}
	// The client splits the request among the leaders.
	response, err := request.RequestWith(context.Background(), a.newClient())
	must(err)
	var stored int64
	for _, partition := range response.Topics[0].Partitions {
		requireSuccess("ListOffsets", partition.ErrorCode)
		stored += partition.Offset
	}
	if stored != a.acked.Load() {
		log.Fatalf("%d records were acknowledged, but the topic has had %d", a.acked.Load(), stored)
	}
	deleteTopic(a.admin, a.topic)
}

// timeProducers runs the shape's number of producers at once. Each returns its records' latencies.
func (a *application) timeProducers(produce func(*kgo.Client) []time.Duration) (r result) {
	var changes []kgo.Opt
	if a.noLinger {
		changes = append(changes, kgo.ProducerLinger(0))
	}
	clients := make([]*kgo.Client, a.producers)
	for i := range clients {
		clients[i] = a.newProducer(changes...)
		defer clients[i].Close()
	}
	each, before := make([][]time.Duration, len(clients)), a.acked.Load()
	r.measure(a.options, func() int64 {
		var running sync.WaitGroup
		for i, client := range clients {
			running.Go(func() { each[i] = produce(client) })
		}
		running.Wait()
		r.Operations = a.acked.Load() - before
		return r.Operations
	})
	r.noteLatencies(slices.Concat(each...))
	return r
}

// steadyWorkload times the acknowledgements of producers that each keep to the rate.
func steadyWorkload(o options) result {
	a := newApplication(o)
	defer a.finish()
	return a.timeSteadyProducers()
}

func (a *application) timeSteadyProducers() result {
	return a.timeProducers(func(client *kgo.Client) []time.Duration { return a.pace(client, a.rate) })
}

// steadyBacklogWorkload does the same while another topic is read over and over, at full speed. The
// generator's own consumers read it, because a client's garbage would delay the timed producers.
func steadyBacklogWorkload(o options) result {
	backlog := fillAnother(o, o.maxBytes)
	defer backlog.tearDown()
	a := newApplication(o)
	defer a.finish()
	var read result
	var reading sync.WaitGroup
	var isWritten atomic.Bool
	reading.Go(func() {
		for !isWritten.Load() {
			read.measureReading(backlog.options, backlog.readAll)
		}
	})
	r := a.timeSteadyProducers()
	isWritten.Store(true)
	reading.Wait()
	backlog.catchUp().stop(backlog.acked)
	r.Read = &read
	return r
}

// waitingWorkload is producers that each wait for one record before they send the next.
func waitingWorkload(o options) result {
	a := newApplication(o)
	defer a.finish()
	r := a.timeProducers(func(client *kgo.Client) (latencies []time.Duration) {
		for end := sinceStart() + o.duration; sinceStart() < end && a.acked.Load()*o.valueBytes < o.maxBytes; {
			start := sinceStart()
			a.sendAndWait(client)
			latencies = append(latencies, sinceStart()-start)
		}
		return latencies
	})
	r.RetainedBytes = o.retentionBytes
	if o.readsBack {
		r.Read = timeBacklog(o, func() (int64, func()) { return a.readAll(franz{application: a}) })
		r.Read.Operations = r.Read.Bytes / o.valueBytes
	}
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
