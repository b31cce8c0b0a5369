package main

import (
	"context"
	"fmt"
	"log"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// member stays in a group until SIGTERM, and prints what it is assigned and what it reads.
func member(address, topic, group, name string, settings []string) {
	// One write per line, because the members of a group append to one file.
	report := func(event string, partitions map[string][]int32) {
		fmt.Println(name, event, strings.Trim(fmt.Sprint(partitions[topic]), "[]"))
	}
	options := []kgo.Opt{
		seeds(address),
		kgo.ClientID(name),
		kgo.ConsumerGroup(group),
		kgo.ConsumeTopics(topic),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, these map[string][]int32) {
			report("assigned", these)
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, client *kgo.Client, these map[string][]int32) {
			if err := client.CommitUncommittedOffsets(context.Background()); err != nil {
				log.Print(err)
			}
			report("revoked", these)
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, these map[string][]int32) {
			report("revoked", these)
		}),
	}
	for _, setting := range settings {
		options = append(options, memberOption(setting))
	}
	client := must(kgo.NewClient(options...))
	defer client.CloseAllowingRebalance()

	running, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	for running.Err() == nil {
		fetches := client.PollFetches(running)
		fetches.EachRecord(func(record *kgo.Record) {
			fmt.Println(name, "record", formatRecord(record))
		})
		if running.Err() == nil {
			check(fetches.Err())
		}
		client.AllowRebalance()
	}
}

// memberOption takes a setting by the name that librdkafka has for it.
func memberOption(setting string) kgo.Opt {
	switch name, value, _ := strings.Cut(setting, "="); {
	case setting == "group.protocol=consumer":
		return kgo.ServerSideBalancer()
	case setting == "partition.assignment.strategy=cooperative-sticky":
		return kgo.Balancers(kgo.CooperativeStickyBalancer())
	case name == "group.instance.id":
		return kgo.InstanceID(value)
	case name == "heartbeat.interval.ms":
		return kgo.HeartbeatInterval(time.Duration(must(strconv.Atoi(value))) * time.Millisecond)
	}
	log.Fatalf("unknown setting: %s", setting)
	return nil
}
