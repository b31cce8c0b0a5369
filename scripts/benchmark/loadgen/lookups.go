package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const lookupConnections = 16

// lookupsWorkload asks a schema registry for random ids, one at a time on each connection.
func lookupsWorkload(o options) (r result) {
	var lookups atomic.Int64
	r.measure(o, func() int64 {
		end := time.Now().Add(o.duration)
		var clients sync.WaitGroup
		for range lookupConnections {
			clients.Go(func() { lookups.Add(lookUpUntil(o, end)) })
		}
		clients.Wait()
		return 0
	})
	r.Operations = lookups.Load()
	return r
}

func lookUpUntil(o options, end time.Time) (count int64) {
	connection, err := net.Dial("tcp", o.httpAddress)
	must(err)
	defer connection.Close()
	replies := bufio.NewReader(connection)
	for ; time.Now().Before(end); count++ {
		id := 1 + rand.IntN(o.records)
		_, err := fmt.Fprintf(connection, "GET /registry/schemas/ids/%d HTTP/1.1\r\nHost: %s\r\n\r\n", id, o.httpAddress)
		must(err)
		reply, err := http.ReadResponse(replies, nil)
		must(err)
		_, err = io.Copy(io.Discard, reply.Body)
		must(err)
		if reply.StatusCode != http.StatusOK {
			log.Fatalf("the lookup of schema %d is answered with %s", id, reply.Status)
		}
	}
	return count
}
