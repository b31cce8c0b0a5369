package main

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	quotaBytesPerSecond = 10e6
	// backlogBytes fills the topic of the throttled clients, over all of its partitions.
	backlogBytes   = 100e6
	neighbourTurns = 12
)

// fairness holds three ratios that should each be 1.
type fairness struct {
	ProduceShare   float64 `json:"produce_share"`   // of the quota
	FetchShare     float64 `json:"fetch_share"`     // of the quota
	NeighbourShare float64 `json:"neighbour_share"` // of its rate when it is alone
}

// quotasWorkload runs two greedy clients with quotas beside a neighbour that has none. The
// neighbour's rate drifts as its topic grows, so it then runs with and without them in short turns.
func quotasWorkload(o options) (r result) {
	neighbour := setUpNeighbour(o)
	defer neighbour.tearDown()
	greedy := setUpGreedy(o)
	defer greedy.tearDown()
	flood := func(into *result, duration time.Duration) {
		neighbour.duration = duration
		into.measure(o, func() int64 { return neighbour.flood(nil) })
	}

	stop := greedy.start()
	flood(&result{}, o.duration/4) // a broker allows a burst at first
	produced, fetched := greedy.acked.count(), greedy.fetched.Load()
	flood(&r, o.duration)
	produced, fetched = greedy.acked.count()-produced, greedy.fetched.Load()-fetched
	stop()

	var alone, beside result
	for turn := range neighbourTurns {
		// Alone, beside, beside, alone, and so on.
		if turn%4 == 0 || turn%4 == 3 {
			flood(&alone, o.duration/8)
			continue
		}
		stop := greedy.start()
		flood(&result{}, o.duration/16)
		flood(&beside, o.duration/8)
		stop()
	}

	neighbour.catchUp().stop(neighbour.acked)
	greedy.catchUp().stop(greedy.acked)
	allowedRecords := quotaBytesPerSecond * r.Seconds / float64(o.valueBytes)
	r.fairness = &fairness{
		ProduceShare:   float64(produced) / allowedRecords,
		FetchShare:     float64(fetched) / allowedRecords,
		NeighbourShare: float64(beside.Bytes) / beside.Seconds / (float64(alone.Bytes) / alone.Seconds),
	}
	return r
}

// setUpNeighbour makes producers of one record per request. Their rate depends on how much of the
// broker's attention they get, and hardly on the disk.
func setUpNeighbour(o options) *load {
	o.maxBytes = math.MaxInt64
	l := setUp(o)
	for i, s := range l.senders {
		s.frames = []frame{s.newFrame([]int32{int32(i)}, 1)}
	}
	return l
}

// greedy is a producer and a consumer that pay no heed to the throttle time in a reply.
type greedy struct {
	*load
	fetched atomic.Int64
}

func setUpGreedy(o options) *greedy {
	o.topic += "-greedy"
	g := &greedy{load: setUp(o)}
	g.fill(backlogBytes)
	return g
}

// start runs both clients, each under a client id of its own, until stop is called.
func (g *greedy) start() (stop func()) {
	var running sync.WaitGroup
	var stopped atomic.Bool
	launch := func(quota string, run func(*conn, *atomic.Bool)) {
		clientID := g.topic + "-" + quota
		setQuota(g.admin, clientID, quota)
		c := mustDial(g.nodes[0]).withClientID(clientID)
		running.Go(func() { run(c, &stopped) })
	}
	launch("producer_byte_rate", g.produce)
	launch("consumer_byte_rate", g.consume)
	return func() {
		stopped.Store(true)
		running.Wait()
	}
}

func (g *greedy) produce(c *conn, stopped *atomic.Bool) {
	p := startProducer(c, g.options, g.acked)
	f := p.newFrame([]int32{0}, g.recordsPerBatch)
	for !stopped.Load() {
		p.send(f, untimed)
	}
	p.flush()
}

// consume reads a partition that no longer grows, over and over.
func (g *greedy) consume(c *conn, stopped *atomic.Bool) {
	request := newFetchRequest(g.topic, []int32{1})
	offset := &request.Topics[0].Partitions[0].FetchOffset
	for !stopped.Load() {
		response := mustCall[*kmsg.FetchResponse](c, request)
		requireSuccess("Fetch", response.ErrorCode)
		// A throttled reply may name no topic.
		for _, topic := range response.Topics {
			for _, answer := range topic.Partitions {
				requireSuccess("Fetch", answer.ErrorCode)
				for b := range checkedBatches(answer, offset) {
					g.fetched.Add(int64(b.records()))
				}
				if *offset == answer.HighWatermark {
					*offset = 0
				}
			}
		}
	}
}

func setQuota(admin *conn, clientID, quota string) {
	request := &kmsg.AlterClientQuotasRequest{Version: 1, Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "client-id", Name: &clientID}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: quota, Value: quotaBytesPerSecond}},
	}}}
	response := mustCall[*kmsg.AlterClientQuotasResponse](admin, request)
	requireSuccess("AlterClientQuotas", response.Entries[0].ErrorCode)
}
