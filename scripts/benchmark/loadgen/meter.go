package main

import (
	"log"
	"os"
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
	P50Millis        float64 `json:"p50_millis,omitempty"`
	P99Millis        float64 `json:"p99_millis,omitempty"`
	AckedAtUnix      float64 `json:"acked_at_unix,omitempty"`
	OutageMillis     float64 `json:"outage_millis,omitempty"`
	SecondLapSeconds float64 `json:"second_lap_seconds,omitempty"`
	LastLapSeconds   float64 `json:"last_lap_seconds,omitempty"`
	RetainedBytes    int64   `json:"retained_bytes,omitempty"` // the sum of the size limits
	Transactions     int     `json:"transactions,omitempty"`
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
func (r *result) measure(brokerPids []int, work func() (records int64)) {
	broker, own, start := cpuTime(brokerPids...), cpuTime(os.Getpid()), time.Now()
	r.Bytes += work() * recordBytes
	r.Seconds += time.Since(start).Seconds()
	r.BrokerCPUSeconds += (cpuTime(brokerPids...) - broker).Seconds()
	r.OwnCPUSeconds += (cpuTime(os.Getpid()) - own).Seconds()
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
