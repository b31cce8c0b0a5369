package main

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"time"
)

// storeLatency is about what S3 takes to begin an answer.
const storeLatency = 30 * time.Millisecond

// slowStoreWorkload passes HTTP requests from the first address to the second, each after a delay.
// It runs until it is killed.
func slowStoreWorkload(o options) result {
	listener, err := net.Listen("tcp", o.nodes[0])
	must(err)
	_, err = os.Stdout.WriteString("ready\n")
	must(err)
	for {
		client, err := listener.Accept()
		must(err)
		store, err := net.Dial("tcp", o.nodes[1])
		must(err)
		go func() {
			defer client.Close()
			defer store.Close()
			// The kernel splices the replies, so they cost this process next to nothing.
			_, _ = io.Copy(client, store)
		}()
		go func() {
			defer store.Close()
			requests := bufio.NewReader(client)
			for {
				request, err := http.ReadRequest(requests)
				if err != nil {
					return
				}
				time.Sleep(storeLatency)
				if request.Write(store) != nil {
					return
				}
			}
		}()
	}
}

// oneConsumerWorkload reads the records of a topic that exists, all partitions on one connection.
func oneConsumerWorkload(o options) (r result) {
	group := &consumers{read: newLedger(), conns: []*conn{mustDial(o.nodes[0])}}
	r.measure(o, func() int64 {
		group.running.Go(func() { group.consume(group.conns[0], newFetchRequest(o.topic, o.allPartitions())) })
		group.read.await(int64(o.records))
		return group.read.count()
	})
	group.disconnect()
	return r
}
