package main

import (
	"log"
	"slices"
	"sync"
	"time"
)

// maxLagRecords is how far tailing consumers may fall behind before producers wait for them.
const maxLagRecords = 32 << 20 / recordBytes

// load is a new topic and its producers.
type load struct {
	options
	admin     *conn
	acked     *ledger
	producers []*producer
	bulk      []frame // one per producer, with a full batch for every partition that its node leads
}

func allPartitions() []int32 {
	all := make([]int32, partitions)
	for i := range all {
		all[i] = int32(i)
	}
	return all
}

// setUp starts producers for each node. It returns once each has written to each of its
// partitions, so that what a broker does only on a first write stays out of the measurement.
func setUp(o options) *load {
	l := &load{options: o, admin: mustDial(o.nodes[0]), acked: newLedger()}
	createTopic(l.admin, spreadTopic(o, partitions))
	for leader, share := range awaitLeaders(o, l.admin) {
		for range producerCount {
			p := startProducer(mustDial(o.nodes.address(leader)), o.topic, l.acked)
			f := p.newFrame(share, recordsPerBatch)
			p.send(f, untimed)
			p.flush()
			l.producers, l.bulk = append(l.producers, p), append(l.bulk, f)
		}
	}
	return l
}

// wasDeposed tells whether any producer's node said that it no longer leads.
func (l *load) wasDeposed() bool {
	return slices.ContainsFunc(l.producers, func(p *producer) bool { return p.deposed.Load() })
}

func (l *load) tearDown() {
	if len(l.nodes) == 1 && l.wasDeposed() {
		log.Fatal("a lone broker said that it does not lead")
	}
	deleteTopic(l.admin, l.topic)
}

// catchUp starts consumers and returns once they have read all that is acknowledged.
func (l *load) catchUp() *consumers {
	group := startConsumers(l.nodes[0], l.topic)
	group.read.await(l.acked.count())
	return group
}

// flood produces as fast as the broker allows, and returns the records acknowledged. Given a
// ledger of what consumers have read, it does not run away from them.
func (l *load) flood(read *ledger) int64 {
	before, deadline := l.acked.count(), time.Now().Add(l.duration)
	var running sync.WaitGroup
	for i, p := range l.producers {
		running.Go(func() {
			for time.Now().Before(deadline) && l.acked.count()*recordBytes < l.maxBytes {
				if p.deposed.Load() {
					break
				}
				if read != nil {
					read.await(l.acked.count() - maxLagRecords)
				}
				p.send(l.bulk[i], untimed)
			}
			p.flush()
		})
	}
	running.Wait()
	return l.acked.count() - before
}

// singles are each producer's requests of one record, by partition.
func (l *load) singles() (frames [producerCount][partitions]frame) {
	for i, p := range l.producers {
		for _, partition := range allPartitions() {
			frames[i][partition] = p.newFrame([]int32{partition}, 1)
		}
	}
	return frames
}

// pace sends one record per request on a fixed schedule, and returns how many. Each carries the
// time it was due, so that a stall counts against every record that it holds up.
func (l *load) pace(frames [producerCount][partitions]frame) int64 {
	interval := time.Second / time.Duration(l.rate)
	records, start := int64(l.duration/interval), sinceStart()
	for n := range records {
		due := start + time.Duration(n+1)*interval
		sleepUntil(due)
		i := (n + n/partitions) % producerCount
		l.producers[i].send(frames[i][n%partitions], due)
	}
	for _, p := range l.producers {
		p.flush()
	}
	return records
}
