package main

import (
	"errors"
	"iter"
	"log"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func newFetchRequest(topic string, partitionList []int32) *kmsg.FetchRequest {
	wanted := kmsg.FetchRequestTopic{Topic: topic}
	for _, partition := range partitionList {
		from := kmsg.NewFetchRequestTopicPartition()
		from.Partition = partition
		from.PartitionMaxBytes = fetchPartitionBytes
		wanted.Partitions = append(wanted.Partitions, from)
	}
	request := kmsg.NewPtrFetchRequest()
	request.Version = 12
	request.MaxWaitMillis = fetchWaitMillis
	request.MinBytes = 1
	request.MaxBytes = fetchBytes
	request.Topics = []kmsg.FetchRequestTopic{wanted}
	return request
}

// consumers share the partitions of a topic and read them from offset 0.
type consumers struct {
	read    *ledger
	conns   []*conn
	running sync.WaitGroup

	mutex     sync.Mutex
	latencies []time.Duration
}

func startConsumers(o options, leaders map[int32][]int32) *consumers {
	group := &consumers{read: newLedger()}
	for leader, led := range leaders {
		for share := range slices.Chunk(led, max(1, int(o.partitions)/consumerCount)) {
			c := mustDial(o.nodes.address(leader))
			group.conns = append(group.conns, c)
			group.running.Go(func() { group.consume(c, newFetchRequest(o.topic, share)) })
		}
	}
	return group
}

func (group *consumers) disconnect() {
	for _, c := range group.conns {
		must(c.Close())
	}
	group.running.Wait()
}

// stop disconnects, and fails the run unless exactly what was acknowledged has been read.
func (group *consumers) stop(acked *ledger) {
	group.disconnect()
	must(verify(acked, group.read))
}

func (group *consumers) consume(c *conn, request *kmsg.FetchRequest) {
	offsets := map[int32]*int64{}
	for i, position := range request.Topics[0].Partitions {
		offsets[position.Partition] = &request.Topics[0].Partitions[i].FetchOffset
	}
	var entries []entry
	for {
		response, err := call[*kmsg.FetchResponse](c, request)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		must(err)
		requireSuccess("Fetch", response.ErrorCode)
		entries = entries[:0]
		for _, topic := range response.Topics {
			for _, answer := range topic.Partitions {
				requireSuccess("Fetch", answer.ErrorCode)
				for b := range checkedBatches(answer, offsets[answer.Partition]) {
					group.noteLatency(b)
					entries = append(entries, entryOf(answer.Partition, b))
				}
			}
		}
		group.read.add(entries)
	}
}

func (group *consumers) noteLatency(b batch) {
	if b.due() != untimed {
		latency := sinceStart() - b.due()
		group.mutex.Lock()
		group.latencies = append(group.latencies, latency)
		group.mutex.Unlock()
	}
}

// checkedBatches yields one partition's batches, and advances the offset past each.
func checkedBatches(answer kmsg.FetchResponseTopicPartition, offset *int64) iter.Seq[batch] {
	return func(yield func(batch) bool) {
		for b, rest := cutBatch(answer.RecordBatches); b != nil; b, rest = cutBatch(rest) {
			if b.offset() != *offset {
				log.Fatalf("partition %d: got offset %d for %d", answer.Partition, b.offset(), *offset)
			}
			if !b.intact() {
				log.Fatalf("partition %d: wrong CRC at offset %d", answer.Partition, *offset)
			}
			*offset += int64(b.records())
			if !yield(b) {
				return
			}
		}
	}
}
