package main

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// readBack reads a cluster's partitions up to their high watermarks, while leaders may move.
func readBack(o options, partitionList []int32) *ledger {
	starts := map[int32]int64{}
	for _, partition := range partitionList {
		starts[partition] = 0
	}
	return readBackFrom(o, starts)
}

func readBackFrom(o options, starts map[int32]int64) *ledger {
	read := newLedger()
	var running sync.WaitGroup
	for partition, start := range starts {
		running.Go(func() {
			readPartition(newRouter(o, o.nodes.startingAt(1), partition, patience), start, read)
		})
	}
	running.Wait()
	return read
}

func readPartition(r *router, start int64, read *ledger) {
	request := newFetchRequest(r.topic, []int32{r.partition})
	offset := &request.Topics[0].Partitions[0].FetchOffset
	*offset = start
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
