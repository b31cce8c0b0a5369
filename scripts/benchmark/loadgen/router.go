package main

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// retryInterval is the pause before asking a cluster again.
const retryInterval = 5 * time.Millisecond

var errNoLeader = errors.New("no leader is known")

// router follows the leader of one partition through failures.
type router struct {
	nodes     nodes
	guides    []int32 // the nodes to ask who leads
	topic     string
	partition int32
	timeout   time.Duration // for each request, and each new connection

	conns         map[int32]*conn
	leader, epoch int32
}

func newRouter(o options, guides []int32, partition int32, timeout time.Duration) *router {
	r := &router{
		nodes: o.nodes, guides: guides, topic: o.topic, partition: partition, timeout: timeout,
		conns: map[int32]*conn{}, leader: -1, epoch: -1,
	}
	r.refresh()
	return r
}

// refresh asks every guide, and believes the one that knows the highest leader epoch.
func (r *router) refresh() {
	for _, guide := range r.guides {
		response, err := callNode[*kmsg.MetadataResponse](r, guide, newMetadataRequest(r.topic))
		if err != nil {
			continue
		}
		for _, state := range response.Topics[0].Partitions {
			if state.Partition == r.partition && state.LeaderEpoch > r.epoch {
				r.leader, r.epoch = state.Leader, state.LeaderEpoch
			}
		}
	}
}

// callNode drops the connection after an error, since a late reply would answer the next request.
func callNode[R kmsg.Response](r *router, id int32, request kmsg.Request) (response R, err error) {
	if id < 0 {
		return response, errNoLeader
	}
	c := r.conns[id]
	if c == nil {
		if c, err = dialWithin(r.nodes.address(id), r.timeout); err != nil {
			return response, err
		}
		r.conns[id] = c
	}
	must(c.SetDeadline(time.Now().Add(r.timeout)))
	if response, err = call[R](c, request); err != nil {
		must(c.Close())
		delete(r.conns, id)
	}
	return response, err
}
