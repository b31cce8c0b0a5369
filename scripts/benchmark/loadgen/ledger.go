package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// entry identifies one batch and its place.
type entry struct {
	partition  int32
	offset     int64
	records    int32
	producerID int64
	sequence   int32
	crc        uint32
}

func entryOf(partition int32, b batch) entry {
	return entry{partition, b.offset(), b.records(), b.producerID(), b.sequence(), b.crc()}
}

// ledger lists the batches that were acknowledged, or those that were read.
type ledger struct {
	mutex   sync.Mutex
	grew    sync.Cond
	entries []entry
	records int64
}

func newLedger() *ledger {
	l := &ledger{}
	l.grew.L = &l.mutex
	return l
}

func (l *ledger) add(entries []entry) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.entries = append(l.entries, entries...)
	for _, e := range entries {
		l.records += int64(e.records)
	}
	l.grew.Broadcast()
}

func (l *ledger) count() int64 {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.records
}

func (l *ledger) await(records int64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for l.records < records {
		l.grew.Wait()
	}
}

func (l *ledger) sorted() []entry {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return slices.SortedFunc(slices.Values(l.entries), func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.partition, b.partition), cmp.Compare(a.offset, b.offset))
	})
}

// newest lists the last batches of each partition that have at most so many records together, and
// gives the offsets at which they start.
func (l *ledger) newest(records int64) (*ledger, map[int32]int64) {
	found, starts, counts := newLedger(), map[int32]int64{}, map[int32]int64{}
	for _, e := range slices.Backward(l.sorted()) {
		if counts[e.partition] += int64(e.records); counts[e.partition] <= records {
			found.add([]entry{e})
			starts[e.partition] = e.offset
		}
	}
	return found, starts
}

// verify checks that exactly the acknowledged batches were read, each at its acknowledged offset.
func verify(ackedLedger, readLedger *ledger) error {
	acked, read := ackedLedger.sorted(), readLedger.sorted()
	if len(acked) == 0 || len(acked) != len(read) {
		return fmt.Errorf("%d batches were acknowledged and %d were read", len(acked), len(read))
	}
	for i := range acked {
		if acked[i] != read[i] {
			return fmt.Errorf("acknowledged %+v but read %+v", acked[i], read[i])
		}
	}
	return nil
}

// verifyKept checks that every acknowledged batch was read at its acknowledged offset. Others may
// have been read too, since a write that failed or timed out can still be stored.
func verifyKept(ackedLedger, readLedger *ledger) error {
	acked, read := ackedLedger.sorted(), map[entry]bool{}
	if len(acked) == 0 {
		return errors.New("nothing was acknowledged")
	}
	for _, e := range readLedger.sorted() {
		read[e] = true
	}
	for _, e := range acked {
		if !read[e] {
			return fmt.Errorf("acknowledged %+v is missing", e)
		}
	}
	return nil
}
