package main

import (
	"fmt"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	probeTimeout = 100 * time.Millisecond
	// How long the probe writes before the fault, and again after the first write that follows it.
	probeMargin = time.Second
)

// outageWorkload finds the longest gap between acknowledged writes while a partition's leader
// fails. The caller makes the fault: it starts on a line with the victim's id, and ends on the next.
func outageWorkload(o options) (r result) {
	term := awaitQuorum(mustDial(o.nodes[0]), len(o.nodes))
	replicas := o.nodes.startingAt(term.leader + 1)
	if o.raftLeader {
		replicas = o.nodes.startingAt(term.leader)
	}
	victim, survivors := replicas[0], replicas[1:]
	admin := mustDial(o.nodes.address(survivors[0]))
	createTopic(admin, placedTopic(o.topic, replicas))
	defer deleteTopic(admin, o.topic)
	awaitInSync(admin, o.topic)

	p := newProbe(newRouter(o, survivors, 0, probeTimeout))
	p.writeUntilAcked()
	p.writeFor(probeMargin)
	if p.leader != victim || awaitQuorum(admin, len(o.nodes)) != term {
		log.Fatal("leadership moved before the fault")
	}
	p.writeUntilAcked()
	p.longestGap = 0

	fmt.Println(victim)
	for p.leader == victim {
		p.writeUntilAcked()
	}
	p.writeFor(probeMargin)
	fmt.Println("writable")

	awaitInSync(admin, o.topic)
	must(verifyKept(p.acked, readBack(o, []int32{0})))
	r.Bytes = p.acked.count() * o.valueBytes
	r.OutageMillis = p.longestGap.Seconds() * 1000
	return r
}

// probe writes one record at a time, and looks for the leader after each write that fails.
type probe struct {
	*router
	batch      batch
	acked      *ledger
	lastAck    time.Time
	longestGap time.Duration
}

func newProbe(r *router) *probe {
	return &probe{router: r, batch: bulk.newBatch(-1, -1, 1), acked: newLedger(), lastAck: time.Now()}
}

func (p *probe) writeFor(span time.Duration) {
	for end := time.Now().Add(span); time.Now().Before(end); {
		p.writeUntilAcked()
	}
}

func (p *probe) writeUntilAcked() {
	time.Sleep(retryInterval)
	for !p.write() {
		time.Sleep(retryInterval)
		p.refresh()
	}
	now := time.Now()
	p.lastAck, p.longestGap = now, max(p.longestGap, now.Sub(p.lastAck))
}

// write stamps each attempt with the time, so that no record can pass for another.
func (p *probe) write() (acked bool) {
	p.batch.seal(-1, sinceStart())
	request := newProduceRequest(p.topic, map[int32]batch{p.partition: p.batch})
	response, err := callNode[*kmsg.ProduceResponse](p.router, p.leader, request)
	if err != nil || response.Topics[0].Partitions[0].ErrorCode != 0 {
		return false
	}
	e := entryOf(p.partition, p.batch)
	e.offset = response.Topics[0].Partitions[0].BaseOffset
	p.acked.add([]entry{e})
	return true
}
