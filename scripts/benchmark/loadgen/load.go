package main

import (
	"log"
	"slices"
	"sync"
	"time"
)

// maxLagBytes is how far tailing consumers may fall behind before producers wait for them.
const maxLagBytes = tailCacheBytes

// load is a new topic and its producers.
type load struct {
	options
	admin   *conn
	acked   *ledger
	senders []*sender
	leaders map[int32][]int32 // the partitions that each node leads
}

// sender is a producer, and the requests that it sends in turn.
type sender struct {
	*producer
	frames []frame
	turn   int
}

func (s *sender) sendNext(due time.Duration) {
	s.turn++
	s.send(s.frames[s.turn%len(s.frames)], due)
}

// setUp starts producers for each node. It returns once each has written to each of its
// partitions, so that what a broker does only on a first write stays out of the measurement.
func setUp(o options) *load {
	l := &load{options: o, admin: mustDial(o.nodes[0]), acked: newLedger()}
	createTopic(l.admin, spreadTopic(o))
	l.leaders = awaitLeaders(o, l.admin)
	for leader, share := range l.leaders {
		for i := range o.producers {
			s := &sender{producer: startProducer(mustDial(o.nodes.address(leader)), o, l.acked), turn: i}
			for some := range slices.Chunk(share, o.batchesPerRequest) {
				s.frames = append(s.frames, s.newFrame(some, o.recordsPerBatch))
			}
			for range s.frames {
				s.sendNext(untimed)
			}
			l.senders = append(l.senders, s)
		}
	}
	l.flush()
	return l
}

func (l *load) flush() {
	for _, s := range l.senders {
		s.flush()
	}
}

// wasDeposed tells whether any producer's node said that it no longer leads.
func (l *load) wasDeposed() bool {
	return slices.ContainsFunc(l.senders, func(s *sender) bool { return s.deposed.Load() })
}

func (l *load) tearDown() {
	if len(l.nodes) == 1 && l.wasDeposed() {
		log.Fatal("a lone broker said that it does not lead")
	}
	deleteTopic(l.admin, l.topic)
}

// catchUp starts consumers and returns once they have read all that is acknowledged.
func (l *load) catchUp() *consumers {
	acked := l.acked.count()
	group := startConsumers(l.options, l.leaders)
	group.read.await(acked)
	return group
}

// flood produces as fast as the broker allows, and returns the records acknowledged. Given groups
// of consumers, it does not run away from them.
func (l *load) flood(groups []*consumers) int64 {
	return l.floodUntil(time.Now().Add(l.duration), l.maxBytes, groups)
}

func (l *load) fill(bytes int64) int64 {
	return l.floodUntil(time.Now().Add(patience), bytes, nil)
}

func (l *load) floodUntil(deadline time.Time, bytes int64, groups []*consumers) int64 {
	before := l.acked.count()
	var running sync.WaitGroup
	for _, s := range l.senders {
		running.Go(func() {
			for time.Now().Before(deadline) && (l.acked.count()-before)*l.valueBytes < bytes && !s.deposed.Load() {
				for _, group := range groups {
					group.read.await(l.acked.count() - maxLagBytes/l.valueBytes)
				}
				s.sendNext(untimed)
			}
			s.flush()
		})
	}
	running.Wait()
	return l.acked.count() - before
}

// sendSingles makes the producers send one record in each request.
func (l *load) sendSingles() {
	l.batchesPerRequest, l.recordsPerBatch = 1, 1
	for i, s := range l.senders {
		s.frames, s.turn = nil, i*int(l.partitions)/len(l.senders)
		for _, partition := range l.allPartitions() {
			s.frames = append(s.frames, s.newFrame([]int32{partition}, 1))
		}
	}
}

// pace sends requests on a fixed schedule while goesOn, and returns the records acknowledged. Each
// batch carries the time it was due, so that a stall counts against every record that it holds up.
func (l *load) pace(goesOn func(elapsed time.Duration) bool) int64 {
	interval := time.Second * time.Duration(l.batchesPerRequest*l.recordsPerBatch) / time.Duration(l.rate)
	before, start := l.acked.count(), sinceStart()
	for n := 0; goesOn(time.Duration(n) * interval); n++ {
		due := start + time.Duration(n+1)*interval
		sleepUntil(due)
		l.senders[n%len(l.senders)].sendNext(due)
	}
	l.flush()
	return l.acked.count() - before
}
