package main

import (
	"bytes"
	"log"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const produceVersion = 9

// frame is an encoded Produce request, and each partition's batch inside it.
type frame struct {
	bytes   []byte
	batches map[int32]batch
}

func newProduceRequest(topic string, batches map[int32]batch) *kmsg.ProduceRequest {
	data := kmsg.ProduceRequestTopic{Topic: topic}
	for _, partition := range slices.Sorted(maps.Keys(batches)) {
		data.Partitions = append(data.Partitions,
			kmsg.ProduceRequestTopicPartition{Partition: partition, Records: batches[partition]})
	}
	return &kmsg.ProduceRequest{
		Version:       produceVersion,
		Acks:          -1,
		TimeoutMillis: timeoutMillis,
		Topics:        []kmsg.ProduceRequestTopic{data},
	}
}

// producer is one idempotent producer on its own connection.
type producer struct {
	conn       *conn
	topic      string
	id         int64
	epoch      int16
	shape      shape
	sequences  []int32
	slots      chan struct{}
	inFlight   chan []entry
	unanswered sync.WaitGroup
	deposed    atomic.Bool // its node has stopped leading one of its partitions
}

func startProducer(c *conn, o options, acked *ledger) *producer {
	p := &producer{
		conn:      c,
		topic:     o.topic,
		shape:     o.shape,
		sequences: make([]int32, o.partitions),
		slots:     make(chan struct{}, maxInFlight),
		inFlight:  make(chan []entry, maxInFlight),
	}
	p.id, p.epoch = initProducerID(p.conn, nil)
	go p.receiveAcks(acked)
	return p
}

// newFrame encodes a request with one batch for each of the partitions.
func (p *producer) newFrame(partitionList []int32, records int) frame {
	batches := map[int32]batch{}
	for _, partition := range partitionList {
		batches[partition] = p.shape.newBatch(p.id, p.epoch, records)
	}
	encoded := p.conn.encode(newProduceRequest(p.topic, batches))
	rest := encoded
	for _, partition := range slices.Sorted(maps.Keys(batches)) {
		b := batches[partition]
		rest = rest[bytes.Index(rest, b):]
		batches[partition], rest = rest[:len(b)], rest[len(b):]
	}
	return frame{encoded, batches}
}

// send waits for a free slot and writes the frame with the next sequence numbers.
func (p *producer) send(f frame, due time.Duration) {
	p.slots <- struct{}{}
	entries := make([]entry, 0, len(f.batches))
	for partition, b := range f.batches {
		b.seal(p.sequences[partition], due)
		p.sequences[partition] += b.records()
		entries = append(entries, entryOf(partition, b))
	}
	p.unanswered.Add(1)
	p.inFlight <- entries
	_, err := p.conn.Write(f.bytes)
	must(err)
}

// flush waits until every request is acknowledged.
func (p *producer) flush() {
	p.unanswered.Wait()
}

func (p *producer) receiveAcks(acked *ledger) {
	response := &kmsg.ProduceResponse{Version: produceVersion}
	for entries := range p.inFlight {
		must(p.conn.receive(response))
		answers := response.Topics[0].Partitions
		if len(answers) != len(entries) {
			log.Fatalf("%d batches got %d answers", len(entries), len(answers))
		}
		for _, answer := range answers {
			i := slices.IndexFunc(entries, func(e entry) bool { return e.partition == answer.Partition })
			if answer.ErrorCode == notLeaderOrFollower {
				p.deposed.Store(true)
				entries = slices.Delete(entries, i, i+1)
				continue
			}
			requireSuccess("Produce", answer.ErrorCode)
			entries[i].offset = answer.BaseOffset
		}
		acked.add(entries)
		<-p.slots
		p.unanswered.Done()
	}
}
