package main

import (
	"log"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const timeoutMillis = 30_000

// Errors that a broker gives while a topic or a producer id is still on its way.
const (
	unknownTopicOrPartition   = 3
	leaderNotAvailable        = 5
	notLeaderOrFollower       = 6
	coordinatorLoadInProgress = 14
	coordinatorNotAvailable   = 15
)

var notYet = []int16{
	unknownTopicOrPartition, leaderNotAvailable, notLeaderOrFollower,
	coordinatorLoadInProgress, coordinatorNotAvailable,
}

const pollInterval = time.Millisecond

func requireSuccess(what string, errorCode int16) {
	if errorCode != 0 {
		log.Fatalf("%s failed with error code %d", what, errorCode)
	}
}

// untilReady repeats a step of the set-up, which returns an error code. Measured requests are
// never repeated.
func untilReady(what string, step func() int16) {
	code := step()
	for slices.Contains(notYet, code) {
		time.Sleep(pollInterval)
		code = step()
	}
	requireSuccess(what, code)
}

func createTopic(c *conn, name string, partitionCount int32, synced bool) {
	flushMessages := strconv.FormatInt(math.MaxInt64, 10)
	if synced {
		flushMessages = "1"
	}
	request := &kmsg.CreateTopicsRequest{
		Version:       5,
		TimeoutMillis: timeoutMillis,
		Topics: []kmsg.CreateTopicsRequestTopic{{
			Topic:             name,
			NumPartitions:     partitionCount,
			ReplicationFactor: 1,
			Configs: []kmsg.CreateTopicsRequestTopicConfig{
				{Name: "flush.messages", Value: &flushMessages},
			},
		}},
	}
	response := mustCall[*kmsg.CreateTopicsResponse](c, request)
	requireSuccess("CreateTopics", response.Topics[0].ErrorCode)
}

func awaitLeaders(c *conn, topic string) {
	for partition := range int32(partitions) {
		request := newFetchRequest(topic, []int32{partition})
		request.MaxWaitMillis = 0
		untilReady("Fetch", func() int16 {
			return mustCall[*kmsg.FetchResponse](c, request).Topics[0].Partitions[0].ErrorCode
		})
	}
}

func deleteTopic(c *conn, name string) {
	request := &kmsg.DeleteTopicsRequest{
		Version: 4, TimeoutMillis: timeoutMillis, TopicNames: []string{name},
	}
	response := mustCall[*kmsg.DeleteTopicsResponse](c, request)
	requireSuccess("DeleteTopics", response.Topics[0].ErrorCode)
}

func initProducerID(c *conn) (id int64, epoch int16) {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.Version = 4
	untilReady("InitProducerId", func() int16 {
		response := mustCall[*kmsg.InitProducerIDResponse](c, request)
		id, epoch = response.ProducerID, response.ProducerEpoch
		return response.ErrorCode
	})
	return id, epoch
}
