package main

import (
	"errors"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"syscall"
)

const (
	// tailCacheBytes is the default size of klamm's cache of recent batches.
	tailCacheBytes  = 32 << 20
	fadviseDontNeed = 4 // POSIX_FADV_DONTNEED
)

// reader reads a whole topic from its start. Its disconnect is not timed.
type reader func() (records int64, disconnect func())

// roundTripWorkload times the generator's producers, and then its consumers on what they wrote.
func roundTripWorkload(o options) (r result) {
	l := setUp(o)
	defer l.tearDown()
	r.measure(o, func() int64 { return l.flood(nil) })
	r.Read = timeBacklog(o, l.readAll)
	l.catchUp().stop(l.acked)
	return r
}

// readAll checks each batch's offset and CRC, but leaves out the slow comparison of the ledgers.
func (l *load) readAll() (records int64, disconnect func()) {
	group := l.catchUp()
	return group.read.count(), group.disconnect
}

// timeBacklog reads a topic over and over, for half of the run's duration.
func timeBacklog(o options, read reader) *result {
	// Newer records push the backlog out of the tail cache.
	defer fillAnother(o, 2*tailCacheBytes).tearDown()
	r := &result{}
	for r.Seconds < o.duration.Seconds()/2 {
		if o.cold {
			for _, dir := range o.dataDirs {
				must(filepath.WalkDir(dir, dropFromPageCache))
			}
		}
		r.measureReading(o, read)
	}
	if o.cold && r.DiskReadBytes < r.Bytes/2 {
		log.Fatalf("the backlog was not cold: %d of its %d bytes came from a disk", r.DiskReadBytes, r.Bytes)
	}
	return r
}

func (r *result) measureReading(o options, read reader) {
	var disconnect func()
	r.measure(o, func() (records int64) {
		records, disconnect = read()
		return records
	})
	disconnect()
}

// fillAnother writes large batches to a second topic.
func fillAnother(o options, bytes int64) *load {
	o.shape, o.topic = bulk, o.topic+"-other"
	l := setUp(o)
	l.fill(bytes)
	return l
}

// dropFromPageCache syncs a file first, since the kernel keeps dirty pages.
func dropFromPageCache(path string, entry fs.DirEntry, err error) error {
	if err == nil && entry.Type().IsRegular() {
		var file *os.File
		if file, err = os.Open(path); err == nil {
			defer file.Close()
			must(file.Sync())
			if _, _, errno := syscall.Syscall6(syscall.SYS_FADVISE64, file.Fd(), 0, 0, fadviseDontNeed, 0, 0); errno != 0 {
				return errno
			}
		}
	}
	// The broker may delete files meanwhile.
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
