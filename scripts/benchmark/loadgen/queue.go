package main

import (
	"context"
	"log"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The workloads in this file read a topic through a share group of the same name. Their clients
// are franz-go's, set to batch and fetch as Java's do by default.

const (
	javaBatchBytes = 16 << 10
	deliverAt      = "klamm.deliver.at"
	// A timed record is due this long after it is sent.
	scheduleAhead = time.Second
	day           = 24 * time.Hour
)

// newQueueWorkload creates the topic, and gives its group the settings. Several runs can use one
// queue, which spares them the seconds that Kafka takes to set a group up.
func newQueueWorkload(o options) result {
	newQueue(o, nil)
	return result{}
}

func newQueue(o options, settings map[string]string) *application {
	a := newApplication(o)
	configs := []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "share.auto.offset.reset", Value: new("earliest")}}
	for name, value := range settings {
		configs = append(configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: &value})
	}
	request := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: o.topic, Configs: configs,
	}}}
	response := mustCall[*kmsg.IncrementalAlterConfigsResponse](a.admin, request)
	requireSuccess("IncrementalAlterConfigs", response.Resources[0].ErrorCode)
	return a
}

// enqueue writes that many records to the only partition, and returns the first one's offset.
func (a *application) enqueue(count int, prepare func(n int, record *kgo.Record)) (first int64) {
	client := a.newClient(
		kgo.DefaultProduceTopic(a.topic),
		kgo.ProducerBatchMaxBytes(javaBatchBytes),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
	)
	defer client.Close()
	for n := range count {
		record := a.newRecord(0)
		prepare(n, record)
		client.Produce(context.Background(), record, func(stored *kgo.Record, err error) {
			must(err)
			first = stored.Offset - int64(n)
		})
	}
	must(client.Flush(context.Background()))
	return first
}

func unchanged(int, *kgo.Record) {}

// joinQueue returns once every consumer has its assignment. None fetches before it is polled.
func (a *application) joinQueue() []*kgo.Client {
	changes := []kgo.Opt{
		kgo.ShareGroup(a.topic),
		kgo.ConsumeTopics(a.topic),
		kgo.FetchMaxWait(fetchWaitMillis * time.Millisecond),
		// A fetch ahead could wait for the very locks whose acknowledgements are queued behind it.
		kgo.MaxConcurrentFetches(0),
		kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) { must(results.Error()) }),
	}
	if a.oneByOne {
		changes = append(changes, kgo.ShareMaxRecords(1), kgo.ShareMaxRecordsStrict())
	}
	consumers := make([]*kgo.Client, a.consumers)
	for i := range consumers {
		consumers[i] = a.newClient(changes...)
	}
	admin := a.newClient()
	defer admin.Close()
	for assignedMembers(admin, a.topic) < len(consumers) {
		time.Sleep(50 * time.Millisecond)
	}
	return consumers
}

func assignedMembers(admin *kgo.Client, group string) (count int) {
	request := &kmsg.ShareGroupDescribeRequest{GroupIDs: []string{group}}
	response, err := request.RequestWith(context.Background(), admin)
	if kerr.IsRetriable(err) {
		return 0
	}
	must(err)
	for _, member := range response.Groups[0].Members {
		if len(member.Assignment.TopicPartitions) > 0 {
			count++
		}
	}
	return count
}

// work has the consumers accept all that they get, and pass it to handle. A batch is acknowledged
// with the next fetch, and a single record before it. Once stop has returned, the broker has
// confirmed every acknowledgement and the consumers have left.
func (a *application) work(consumers []*kgo.Client, handle func([]*kgo.Record)) (stop func()) {
	polling, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, client := range consumers {
		running.Go(func() {
			defer client.Close()
			for polling.Err() == nil {
				fetches := client.PollFetches(polling)
				if polling.Err() == nil {
					must(fetches.Err())
				}
				records := fetches.Records()
				if a.oneByOne {
					if len(records) > 1 {
						log.Fatalf("a fetch of one record got %d", len(records))
					}
					acceptNow(client)
				}
				handle(records)
			}
			acceptNow(client)
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func acceptNow(client *kgo.Client) {
	client.MarkAcks(kgo.AckAccept)
	must(client.FlushAcks(context.Background()))
}

// tally checks that each record of a range of offsets is delivered once, and no other.
type tally struct {
	first     int64
	delivered []atomic.Bool
	count     atomic.Int64
}

func (t *tally) add(records []*kgo.Record) {
	for _, record := range records {
		n := record.Offset - t.first
		if n < 0 || n >= int64(len(t.delivered)) {
			log.Fatalf("offset %d was delivered, which is finished or not due", record.Offset)
		}
		if t.delivered[n].Swap(true) || record.DeliveryCount() != 1 {
			log.Fatalf("offset %d was delivered twice", record.Offset)
		}
	}
	t.count.Add(int64(len(records)))
}

// await returns the count, once it is at least that.
func (t *tally) await(count int) int64 {
	for t.count.Load() < int64(count) {
		time.Sleep(5 * time.Millisecond)
	}
	return t.count.Load()
}

// queueWorkload empties a backlog. It times neither the first tenth, in which the consumers open
// their sessions, nor the last, in which they run out of records.
func queueWorkload(o options) (r result) {
	a := &application{options: o, noise: randomBytes(1 << 20)}
	t := tally{first: a.enqueue(o.records, unchanged), delivered: make([]atomic.Bool, o.records)}
	stop := a.work(a.joinQueue(), t.add)
	defer stop()
	t.await(o.records / 10)
	r.measure(o, func() int64 {
		before := t.count.Load()
		r.Operations = t.await(o.records*9/10) - before
		return r.Operations
	})
	t.await(o.records)
	return r
}

// scheduledWorkload measures how long after their time records reach a consumer. Before them in the
// log are as many as -records says, which are due in one to seven days.
func scheduledWorkload(o options) (r result) {
	a := newQueue(o, map[string]string{"share.scheduled.delivery.enable": "true"})
	a.enqueue(o.records, func(_ int, record *kgo.Record) { schedule(record, day+rand.N(6*day)) })

	// Once this plain record is delivered, the broker has seen all that wait.
	plain := a.enqueue(1, unchanged)
	lateness := make([]time.Duration, int(o.duration.Seconds()*float64(o.rate)))
	t := tally{first: plain, delivered: make([]atomic.Bool, 1+len(lateness))}
	stop := a.work(a.joinQueue(), func(records []*kgo.Record) {
		now := time.Now()
		t.add(records)
		for _, record := range records {
			if record.Offset > plain {
				lateness[record.Offset-plain-1] = now.Sub(dueTime(record))
			}
		}
	})
	t.await(1)

	start := time.Now()
	a.enqueue(len(lateness), func(n int, record *kgo.Record) {
		time.Sleep(time.Until(start.Add(time.Duration(n) * time.Second / time.Duration(o.rate))))
		schedule(record, scheduleAhead)
	})
	t.await(len(t.delivered))
	stop()
	for _, late := range lateness {
		if late < 0 {
			log.Fatalf("a record was delivered %v early", -late)
		}
	}
	r.noteLatencies(lateness)
	return r
}

func schedule(record *kgo.Record, delay time.Duration) {
	millis := strconv.AppendInt(nil, time.Now().Add(delay).UnixMilli(), 10)
	record.Headers = []kgo.RecordHeader{{Key: deliverAt, Value: millis}}
}

func dueTime(record *kgo.Record) time.Time {
	millis, err := strconv.ParseInt(string(record.Headers[0].Value), 10, 64)
	must(err)
	return time.UnixMilli(millis)
}
