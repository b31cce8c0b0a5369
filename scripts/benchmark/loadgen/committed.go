package main

import "github.com/twmb/franz-go/pkg/kmsg"

const readCommittedLevel = 1

// readCommitted lists what a read_committed consumer gets, once no transaction is open any more.
func readCommitted(o options, led map[int32][]int32) *ledger {
	read := newLedger()
	for leader, share := range led {
		c := mustDial(o.nodes.address(leader))
		for _, partition := range share {
			request := newFetchRequest(o.topic, []int32{partition})
			request.IsolationLevel = readCommittedLevel
			offset := &request.Topics[0].Partitions[0].FetchOffset
			for {
				answer := mustCall[*kmsg.FetchResponse](c, request).Topics[0].Partitions[0]
				requireSuccess("Fetch", answer.ErrorCode)
				read.add(committedEntries(answer, offset))
				if *offset >= answer.HighWatermark {
					break
				}
			}
		}
		must(c.Close())
	}
	return read
}

// committedEntries leaves out markers, and a producer's batches from the first offset of an aborted
// transaction up to its next marker.
func committedEntries(answer kmsg.FetchResponseTopicPartition, offset *int64) (entries []entry) {
	lastMarker := map[int64]int64{}
	for b := range checkedBatches(answer, offset) {
		if b.isMarker() {
			lastMarker[b.producerID()] = b.offset()
			continue
		}
		marker, hasMarker := lastMarker[b.producerID()]
		aborted := false
		for _, each := range answer.AbortedTransactions {
			isOpen := each.FirstOffset <= b.offset() && (!hasMarker || marker < each.FirstOffset)
			aborted = aborted || (each.ProducerID == b.producerID() && isOpen)
		}
		if !aborted {
			entries = append(entries, entryOf(answer.Partition, b))
		}
	}
	return entries
}
