package main

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// readBack reads a cluster's partitions up to their high watermarks, while leaders may move.
func readBack(o options, partitionList []int32) *ledger {
	read := newLedger()
	var running sync.WaitGroup
	for _, partition := range partitionList {
		running.Go(func() { readPartition(newRouter(o, o.nodes.startingAt(1), partition, patience), read) })
	}
	running.Wait()
	return read
}

func readPartition(r *router, read *ledger) {
	request := newFetchRequest(r.topic, []int32{r.partition})
	offset := &request.Topics[0].Partitions[0].FetchOffset
	for {
		response, err := callNode[*kmsg.FetchResponse](r, r.leader, request)
		if err != nil || response.Topics[0].Partitions[0].ErrorCode == notLeaderOrFollower {
			time.Sleep(retryInterval)
			r.refresh()
			continue
		}
		answer := response.Topics[0].Partitions[0]
		requireSuccess("Fetch", answer.ErrorCode)
		var entries []entry
		for b := range checkedBatches(answer, offset) {
			entries = append(entries, entryOf(r.partition, b))
		}
		read.add(entries)
		// An empty reply has waited, so a new leader's high watermark has had time to catch up.
		if len(entries) == 0 && *offset >= answer.HighWatermark {
			return
		}
	}
}
