package main

import (
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The shape of a transaction.
const (
	partitionsPerTransaction = 4
	recordsPerPartition      = 3
)

// With these versions a producer is on the second protocol of KIP-890: its first write adds a
// partition to the transaction, and each end gives it a new epoch.
const (
	transactionalProduceVersion = 12
	endTxnVersion               = 5
)

// lastOneIsEnding tells the codes with which a broker puts off a write until the markers of the
// transaction before it are stored.
func lastOneIsEnding(code int16) bool {
	return code == concurrentTransactions || code == notEnoughReplicas
}

// transactor is one transactional producer. Like Java's, it has a connection to its coordinator
// and one to each leader.
type transactor struct {
	name        string
	topic       string
	coordinator *conn
	leaders     []*conn
	id          int64
	epoch       int16
	batches     [partitionsPerTransaction]batch
	next        int32 // the first partition of the next transaction
}

func startTransactor(o options, name string, led map[int32][]int32, first int32) *transactor {
	t := &transactor{name: name, topic: o.topic, next: first, leaders: make([]*conn, o.partitions)}
	t.coordinator = dialCoordinator(o, transactionKey, name)
	t.id, t.epoch = initProducerID(t.coordinator, &name)
	for leader, share := range led {
		c := mustDial(o.nodes.address(leader))
		for _, partition := range share {
			t.leaders[partition] = c
		}
	}
	for i := range t.batches {
		t.batches[i] = o.newBatch(t.id, t.epoch, recordsPerPartition)
	}
	return t
}

// transact writes to the next few partitions, commits or aborts, and returns what it wrote.
func (t *transactor) transact(commit bool) []entry {
	unwritten := map[int32]batch{}
	for _, b := range t.batches {
		b.joinTransaction(t.id, t.epoch)
		b.seal(0, untimed) // sequences start again with each epoch
		unwritten[t.next] = b
		t.next = (t.next + 1) % int32(len(t.leaders))
	}
	written := t.write(unwritten)
	for len(unwritten) > 0 {
		time.Sleep(pollInterval)
		written = append(written, t.write(unwritten)...)
	}
	t.end(commit)
	return written
}

// write calls all leaders at once, and takes the batches that they acknowledge out of the map.
func (t *transactor) write(unwritten map[int32]batch) (written []entry) {
	shares := map[*conn]map[int32]batch{}
	for partition, b := range unwritten {
		leader := t.leaders[partition]
		if shares[leader] == nil {
			shares[leader] = map[int32]batch{}
		}
		shares[leader][partition] = b
	}
	for leader, share := range shares {
		request := newProduceRequest(t.topic, share)
		request.Version, request.TransactionID = transactionalProduceVersion, &t.name
		_, err := leader.Write(leader.encode(request))
		must(err)
	}
	for leader := range shares {
		response := &kmsg.ProduceResponse{Version: transactionalProduceVersion}
		must(leader.receive(response))
		for _, answer := range response.Topics[0].Partitions {
			if lastOneIsEnding(answer.ErrorCode) {
				continue
			}
			requireSuccess("Produce", answer.ErrorCode)
			e := entryOf(answer.Partition, unwritten[answer.Partition])
			e.offset = answer.BaseOffset
			written = append(written, e)
			delete(unwritten, answer.Partition)
		}
	}
	return written
}

func (t *transactor) end(commit bool) {
	request := &kmsg.EndTxnRequest{
		Version: endTxnVersion, TransactionalID: t.name, ProducerID: t.id, ProducerEpoch: t.epoch, Commit: commit,
	}
	response := mustCall[*kmsg.EndTxnResponse](t.coordinator, request)
	for response.ErrorCode == concurrentTransactions {
		time.Sleep(pollInterval)
		response = mustCall[*kmsg.EndTxnResponse](t.coordinator, request)
	}
	requireSuccess("EndTxn", response.ErrorCode)
	if response.ProducerID < 0 || response.ProducerEpoch == t.epoch {
		log.Fatal("EndTxn gave no new epoch, so the broker is not on the second protocol")
	}
	t.id, t.epoch = response.ProducerID, response.ProducerEpoch
}
