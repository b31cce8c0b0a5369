// The consume-transform-produce pipeline of franz-go. `../app` says what it does.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const abortEvery = 4

func main() {
	address, source, sink, tally := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	group, id := os.Args[5], os.Args[6]
	ctx := context.Background()
	session := must(kgo.NewGroupTransactSession(
		kgo.SeedBrokers(strings.Split(address, ",")...),
		kgo.TransactionalID(id),
		kgo.TransactionTimeout(time.Minute),
		kgo.ConsumerGroup(group),
		kgo.ConsumeTopics(source),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(100*time.Millisecond),
		kgo.SessionTimeout(6*time.Second),
		kgo.HeartbeatInterval(300*time.Millisecond),
		kgo.MetadataMinAge(200*time.Millisecond),
		// A broker that is killed may have accepted a connection, which is no sign of missing TLS.
		kgo.AlwaysRetryEOF(),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, clock)),
	))
	// Before the offsets are needed, which wait for what an earlier process has left open.
	_, _, err := session.Client().ProducerID(ctx)
	check(err)

	for number := 1; ; number++ {
		batch := nextBatch(ctx, session)
		records := []*kgo.Record{{Topic: tally, Value: digits(len(batch))}}
		for _, record := range batch {
			doubled := digits(2 * must(strconv.Atoi(string(record.Value))))
			records = append(records, &kgo.Record{Topic: sink, Key: record.Key, Value: doubled})
		}
		commits := number%abortEvery != 0
		if !commits {
			records = append(records, &kgo.Record{Topic: sink, Key: batch[0].Key, Value: []byte("poison")})
		}
		check(session.Begin())
		if err := session.ProduceSync(ctx, records...).FirstErr(); err != nil {
			log.Print(err)
			commits = false
		}
		if must(session.End(ctx, kgo.TransactionEndTry(commits))) {
			fmt.Println("committed")
		} else {
			fmt.Println("aborted")
		}
	}
}

func nextBatch(ctx context.Context, session *kgo.GroupTransactSession) []*kgo.Record {
	for {
		fetches := session.PollRecords(ctx, 500)
		fetches.EachError(func(_ string, _ int32, err error) { log.Print(err) })
		if fetches.NumRecords() > 0 {
			return fetches.Records()
		}
	}
}

func digits(number int) []byte {
	return []byte(strconv.Itoa(number))
}

func clock() string {
	return time.Now().Format("15:04:05.000 ")
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
