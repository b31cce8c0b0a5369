package main

import (
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
	"unsafe"
)

// result is what a workload measured.
type result struct {
	Bytes            int64   `json:"bytes"` // record values only
	Seconds          float64 `json:"seconds"`
	BrokerCPUSeconds float64 `json:"broker_cpu_seconds"`
	OwnCPUSeconds    float64 `json:"own_cpu_seconds"`
	DiskBytes        int64   `json:"disk_bytes"`
	DiskReadBytes    int64   `json:"disk_read_bytes"`
	P50Millis        float64 `json:"p50_millis,omitempty"`
	P99Millis        float64 `json:"p99_millis,omitempty"`
	P999Millis       float64 `json:"p999_millis,omitempty"`
	ReadyMillis      float64 `json:"ready_millis,omitempty"`
	ReadsPerSecond   float64 `json:"reads_per_second,omitempty"`
	CopyInRate       float64 `json:"copy_in_rate,omitempty"` // MB/s
	CopyOutRate      float64 `json:"copy_out_rate,omitempty"`
	AckedAtUnix      float64 `json:"acked_at_unix,omitempty"`
	OutageMillis     float64 `json:"outage_millis,omitempty"`
	SecondLapSeconds float64 `json:"second_lap_seconds,omitempty"`
	LastLapSeconds   float64 `json:"last_lap_seconds,omitempty"`
	RetainedBytes    int64   `json:"retained_bytes,omitempty"` // the sum of the size limits
	Operations       int64   `json:"operations,omitempty"`     // commits, or groups that have settled
	Read             *result `json:"read,omitempty"`           // of the consumers, where they are timed apart
	*upsets
	*fairness
}

// untimed is the due time of a batch whose latency is of no interest.
const untimed time.Duration = 0

var processStart = time.Now()

func sinceStart() time.Duration {
	return time.Since(processStart)
}

// measure adds to the result the time and CPU that work takes, and the records it says it moved.
func (r *result) measure(o options, work func() (records int64)) {
	written, read := ioBytes(o.pids, "write_bytes"), ioBytes(o.pids, "read_bytes")
	ownPids := append([]int{os.Getpid()}, o.driverPids...)
	broker, own, start := cpuTime(o.pids...), cpuTime(ownPids...), time.Now()
	r.Bytes += work() * o.valueBytes
	r.Seconds += time.Since(start).Seconds()
	r.BrokerCPUSeconds += (cpuTime(o.pids...) - broker).Seconds()
	r.OwnCPUSeconds += (cpuTime(ownPids...) - own).Seconds()
	r.DiskBytes += ioBytes(o.pids, "write_bytes") - written
	r.DiskReadBytes += ioBytes(o.pids, "read_bytes") - read
}

func (r *result) noteLatencies(latencies []time.Duration) {
	slices.Sort(latencies)
	millisAt := func(share float64) float64 {
		return latencies[int(math.Ceil(float64(len(latencies))*share))-1].Seconds() * 1000
	}
	r.P50Millis, r.P99Millis, r.P999Millis = millisAt(0.5), millisAt(0.99), millisAt(0.999)
}

// ioBytes sums a counter of /proc/PID/io. write_bytes counts whole pages, and includes those that
// were deleted before they reached the disk.
func ioBytes(pids []int, counter string) (total int64) {
	for _, pid := range pids {
		counters, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
		must(err)
		_, rest, _ := strings.Cut(string(counters), "\n"+counter+":")
		var bytes int64
		_, err = fmt.Sscan(rest, &bytes)
		must(err)
		total += bytes
	}
	return total
}

// cpuTime is the user and system time of all threads of the processes.
func cpuTime(pids ...int) (total time.Duration) {
	for _, pid := range pids {
		total += processCPUTime(pid)
	}
	return total
}

func processCPUTime(pid int) time.Duration {
	clock := ^pid<<3 | 2 // what clock_getcpuclockid(3) returns on Linux
	var now syscall.Timespec
	_, _, errno := syscall.Syscall(
		syscall.SYS_CLOCK_GETTIME, uintptr(clock), uintptr(unsafe.Pointer(&now)), 0)
	if errno != 0 {
		log.Fatalf("cannot read the CPU time of process %d: %v", pid, errno)
	}
	return time.Duration(now.Nano())
}

// sleepUntil is finer than time.Sleep, which can be a millisecond late.
func sleepUntil(due time.Duration) {
	for left := due - sinceStart(); left > 0; left = due - sinceStart() {
		span := syscall.NsecToTimespec(left.Nanoseconds())
		if err := syscall.Nanosleep(&span, nil); err != syscall.EINTR {
			must(err)
		}
	}
}
