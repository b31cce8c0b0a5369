// Loadgen runs one workload against a Kafka-compatible broker or cluster, checks that every record
// arrived, and prints its measurements as JSON. Any error ends it with a non-zero exit.
//
// Most workloads speak the protocol on raw connections, with requests encoded once and buffers
// reused, so that the broker rather than the client sets the pace. Those in ordinary.go,
// bulk.go and queue.go use a client.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Requests follow a default Java producer and consumer.
const (
	consumerCount       = 4 // in each group
	maxInFlight         = 5
	fetchPartitionBytes = 1 << 20
	fetchBytes          = 50 << 20
	fetchWaitMillis     = 500
)

// patience is how long anything may stall before the run fails.
const patience = 10 * time.Minute

type options struct {
	shape
	nodes       nodes
	pids        []int
	topic       string
	synced      bool
	configs     map[string]string // further settings of the topic
	duration    time.Duration
	maxBytes    int64
	storedBytes int64
	rate        int
	groups      int
	raftLeader  bool
	transactors int

	retentionBytes int64
	noLinger       bool
	client         string
	driverScript   string
	driverPids     []int
	tlsAddress     string
	authorityFile  string
	dataDirs       []string
	cold           bool
	readsBack      bool

	records   int
	consumers int
	oneByOne  bool

	httpAddress string
}

var workloads = map[string]func(options) result{
	"produce":         produceWorkload,
	"tail":            tailWorkload,
	"backlog":         backlogWorkload,
	"latency":         latencyWorkload,
	"retention":       retentionWorkload,
	"first-write":     firstWriteWorkload(true),
	"next-write":      firstWriteWorkload(false),
	"latency-bulk":    bulkLatencyWorkload,
	"offsets":         offsetsWorkload,
	"settle-classic":  settleWorkload((*member).playClassic),
	"settle-consumer": settleWorkload((*member).playConsumer),
	"wide":            wideWorkload,
	"failover":        failoverWorkload,
	"fill":            fillWorkload,
	"aged":            agedWorkload,
	"copy":            copyWorkload,
	"replicated":      replicatedWorkload,
	"outage":          outageWorkload,
	"transactions":    transactionsWorkload,
	"quotas":          quotasWorkload,
	"steady":          steadyWorkload,
	"steady-backlog":  steadyBacklogWorkload,
	"bulk":            bulkWorkload,
	"lagging":         laggingWorkload,
	"round-trip":      roundTripWorkload,
	"waiting":         waitingWorkload,
	"trickle":         trickleWorkload,
	"disk":            diskWorkload,
	"new-queue":       newQueueWorkload,
	"queue":           queueWorkload,
	"scheduled":       scheduledWorkload,
	"slow-store":      slowStoreWorkload,
	"one-consumer":    oneConsumerWorkload,
	"lookups":         lookupsWorkload,
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("loadgen: ")
	var o options
	name := flag.String("workload", "produce", strings.Join(slices.Sorted(maps.Keys(workloads)), ", "))
	flag.Func("address", "a node's host:port; repeat it for nodes 2 and up", func(s string) error {
		o.nodes = append(o.nodes, s)
		return nil
	})
	flag.Func("pid", "a node's process id, to read its CPU time; may be repeated", func(s string) error {
		pid, err := strconv.Atoi(s)
		o.pids = append(o.pids, pid)
		return err
	})
	flag.StringVar(&o.topic, "topic", "loadgen", "a topic to create, and to delete afterwards")
	o.configs = map[string]string{}
	flag.Func("config", "NAME=VALUE, a further setting of the topic; may be repeated", func(s string) error {
		name, value, _ := strings.Cut(s, "=")
		o.configs[name] = value
		return nil
	})
	flag.BoolVar(&o.synced, "synced", false, "sync every write (flush.messages=1)")
	flag.DurationVar(&o.duration, "duration", 3*time.Second, "how long to measure")
	flag.Int64Var(&o.maxBytes, "max-bytes", 2e9, "stop producing early after this many bytes")
	flag.Int64Var(&o.storedBytes, "stored-bytes", 1e9, "what to fill the topic with beforehand")
	flag.IntVar(&o.rate, "rate", 1000, "records per second, where producers keep a pace")
	flag.IntVar(&o.groups, "groups", 1, "groups of consumers in the tail workload")
	shapeName := flag.String("shape", "bulk", strings.Join(slices.Sorted(maps.Keys(shapes)), ", "))
	textFile := flag.String("text", "", "a file whose lines are the records of compressed shapes")
	partitions := flag.Int("partitions", 0, "instead of the shape's number")
	flag.BoolVar(&o.raftLeader, "raft-leader", false, "the outage's victim also leads Raft")
	flag.IntVar(&o.transactors, "transactors", 1, "producers in the transactions workload")
	valueBytes := flag.Int64("value-bytes", 0, "instead of the shape's size")
	flag.Int64Var(&o.retentionBytes, "retention-bytes", 0, "the topic's limit, for an ordinary client")
	flag.BoolVar(&o.noLinger, "no-linger", false, "an ordinary client sends each record at once")
	producers := flag.Int("producers", 0, "instead of the shape's number")
	flag.StringVar(&o.client, "client", "franz-go", "for the bulk workload: franz-go, java or librdkafka")
	flag.StringVar(&o.driverScript, "driver-script", "", "what runs the clients other than franz-go")
	flag.StringVar(&o.tlsAddress, "tls-address", "", "a TLS listener for franz-go to use")
	flag.StringVar(&o.authorityFile, "authority", "", "the PEM file of that listener's certificate authority")
	flag.Func("data-dir", "a node's data directory, for -cold; may be repeated", func(s string) error {
		o.dataDirs = append(o.dataDirs, s)
		return nil
	})
	flag.BoolVar(&o.cold, "cold", false, "drop the nodes' files from the page cache before reading back")
	flag.BoolVar(&o.readsBack, "read-back", false, "also time a consumer in the waiting workload")
	flag.IntVar(&o.records, "records", 100_000, "the backlog of a queue, or of one consumer")
	flag.IntVar(&o.consumers, "consumers", 1, "the members of a queue's group")
	flag.BoolVar(&o.oneByOne, "one-by-one", false, "they fetch one record, and acknowledge it before the next")
	flag.StringVar(&o.httpAddress, "http-address", "", "the listener whose registry has the ids from 1 to -records")
	flag.Parse()
	workload, known := workloads[*name]
	newShape, isShape := shapes[*shapeName]
	if !known || !isShape || (len(o.nodes) == 0 && *name != "copy" && *name != "disk") || min(o.rate, o.transactors, o.groups, o.consumers) <= 0 {
		flag.Usage()
		os.Exit(2)
	}
	o.shape = newShape(*textFile)
	if *partitions > 0 {
		o.partitions = int32(*partitions)
	}
	if *valueBytes > 0 {
		o.setValueBytes(*valueBytes)
	}
	if *producers > 0 {
		o.producers = *producers
	}

	// A pacer sleeps in the kernel, where it holds on to a processor slot.
	if strings.HasPrefix(*name, "latency") || strings.HasSuffix(*name, "backlog") {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	}
	time.AfterFunc(o.duration+patience, func() { log.Fatalf("%s stalled", *name) })
	must(json.NewEncoder(os.Stdout).Encode(workload(o)))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
