package main

import (
	"math"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const timeoutMillis = 30_000

func flushMessages(o options) string {
	if o.synced {
		return "1"
	}
	return strconv.FormatInt(math.MaxInt64, 10)
}

// spreadTopic has a replica of each partition on every node, and leaders of the cluster's choice.
func spreadTopic(o options) kmsg.CreateTopicsRequestTopic {
	configs := []kmsg.CreateTopicsRequestTopicConfig{{Name: "flush.messages", Value: new(flushMessages(o))}}
	for name, value := range o.configs {
		configs = append(configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	return kmsg.CreateTopicsRequestTopic{
		Topic:             o.topic,
		NumPartitions:     o.partitions,
		ReplicationFactor: int16(len(o.nodes)),
		Configs:           configs,
	}
}

// placedTopic has default settings and one partition, which the first of the replicas leads.
func placedTopic(name string, replicas []int32) kmsg.CreateTopicsRequestTopic {
	return kmsg.CreateTopicsRequestTopic{
		Topic:             name,
		NumPartitions:     -1,
		ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}
}

func createTopic(c *conn, topic kmsg.CreateTopicsRequestTopic) {
	request := &kmsg.CreateTopicsRequest{
		Version: 5, TimeoutMillis: timeoutMillis, Topics: []kmsg.CreateTopicsRequestTopic{topic},
	}
	response := mustCall[*kmsg.CreateTopicsResponse](c, request)
	requireSuccess("CreateTopics", response.Topics[0].ErrorCode)
}

// awaitLeaders returns the partitions that each node leads, once it serves them.
func awaitLeaders(o options, admin *conn) map[int32][]int32 {
	led := map[int32][]int32{}
	for _, state := range awaitInSync(admin, o.topic) {
		led[state.Leader] = append(led[state.Leader], state.Partition)
	}
	for leader, share := range led {
		c := mustDial(o.nodes.address(leader))
		for _, partition := range share {
			request := newFetchRequest(o.topic, []int32{partition})
			request.MaxWaitMillis = 0
			untilReady("Fetch", func() int16 {
				return mustCall[*kmsg.FetchResponse](c, request).Topics[0].Partitions[0].ErrorCode
			})
		}
		must(c.Close())
	}
	return led
}

// alterTopic changes a setting, and returns once every node shows the new value.
func alterTopic(o options, admin *conn, topic, name, value string) {
	alter := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic,
		ResourceName: topic,
		Configs:      []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
	}}}
	altered := mustCall[*kmsg.IncrementalAlterConfigsResponse](admin, alter)
	requireSuccess("IncrementalAlterConfigs", altered.Resources[0].ErrorCode)

	ask := &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{name},
	}}}
	for _, address := range o.nodes {
		c := mustDial(address)
		for ; ; time.Sleep(retryInterval) {
			shown := mustCall[*kmsg.DescribeConfigsResponse](c, ask).Resources[0].Configs
			if len(shown) == 1 && *shown[0].Value == value {
				break
			}
		}
		must(c.Close())
	}
}

func deleteTopic(c *conn, name string) {
	request := &kmsg.DeleteTopicsRequest{
		Version: 4, TimeoutMillis: timeoutMillis, TopicNames: []string{name},
	}
	response := mustCall[*kmsg.DeleteTopicsResponse](c, request)
	requireSuccess("DeleteTopics", response.Topics[0].ErrorCode)
}

// initProducerID takes nil for a producer that is only idempotent.
func initProducerID(c *conn, transactionalID *string) (id int64, epoch int16) {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.Version = 4
	request.TransactionalID, request.TransactionTimeoutMillis = transactionalID, timeoutMillis
	untilReady("InitProducerId", func() int16 {
		response := mustCall[*kmsg.InitProducerIDResponse](c, request)
		id, epoch = response.ProducerID, response.ProducerEpoch
		return response.ErrorCode
	})
	return id, epoch
}
