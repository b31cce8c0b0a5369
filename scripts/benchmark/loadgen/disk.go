package main

import (
	"os"
	"syscall"
	"time"
)

// diskWorkload finds the disk's limit, with no broker: a plain loop that writes one value to a file
// in the working directory and syncs it. The file is allocated first, which is the fastest way for
// bytes that are written only once.
func diskWorkload(o options) (r result) {
	file, err := os.CreateTemp(".", "disk")
	must(err)
	must(os.Remove(file.Name()))
	// Not every file system can do this.
	_ = syscall.Fallocate(int(file.Fd()), 0, 0, o.maxBytes)
	must(file.Sync())
	value := randomBytes(o.valueBytes)
	var latencies []time.Duration
	r.measure(o, func() int64 {
		for end := sinceStart() + o.duration; sinceStart() < end && int64(len(latencies))*o.valueBytes < o.maxBytes; {
			start := sinceStart()
			_, err := file.Write(value)
			must(err)
			must(syscall.Fdatasync(int(file.Fd())))
			latencies = append(latencies, sinceStart()-start)
		}
		return int64(len(latencies))
	})
	r.noteLatencies(latencies)
	r.Operations = int64(len(latencies))
	return r
}
