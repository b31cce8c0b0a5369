// The franz-go driver.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

var codecOptions = map[string][]kgo.Opt{
	"none":   {kgo.ProducerBatchCompression(kgo.NoCompression())},
	"gzip":   {kgo.ProducerBatchCompression(kgo.GzipCompression())},
	"snappy": {kgo.ProducerBatchCompression(kgo.SnappyCompression())},
	"lz4":    {kgo.ProducerBatchCompression(kgo.Lz4Compression())},
	"zstd":   {kgo.ProducerBatchCompression(kgo.ZstdCompression())},
}

var acksOptions = map[string][]kgo.Opt{
	"0":   {kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite()},
	"1":   {kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite()},
	"all": {kgo.RequiredAcks(kgo.AllISRAcks())},
}

func main() {
	if os.Args[1] == "visit" {
		visitAll()
		return
	}
	command, address, topic := os.Args[1], os.Args[2], os.Args[3]
	switch command {
	case "produce":
		produce(address, topic, os.Args[4], os.Args[5])
	case "consume":
		consume(address, topic, os.Args[4], must(strconv.Atoi(os.Args[5])))
	case "member":
		member(address, topic, os.Args[4], os.Args[5], os.Args[6:])
	default:
		log.Fatalf("unknown command: %s", command)
	}
}

func produce(address, topic, codec, acks string) {
	options := []kgo.Opt{
		seeds(address),
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
	}
	options = append(options, codecOptions[codec]...)
	options = append(options, acksOptions[acks]...)
	client := must(kgo.NewClient(options...))
	defer client.Close()

	var records []*kgo.Record
	for line := range strings.Lines(string(must(io.ReadAll(os.Stdin)))) {
		records = append(records, parseRecord(line))
	}
	check(client.ProduceSync(context.Background(), records...).FirstErr())
}

func consume(address, topic, group string, count int) {
	client := must(kgo.NewClient(
		seeds(address), kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic)))
	defer client.Close()

	for left := count; left > 0; {
		fetches := client.PollRecords(context.Background(), left)
		check(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) { fmt.Println(formatRecord(record)) })
		left -= fetches.NumRecords()
	}
	check(client.CommitUncommittedOffsets(context.Background()))
}

func seeds(addresses string) kgo.Opt {
	return kgo.SeedBrokers(strings.Split(addresses, ",")...)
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
