package main

import (
	"io"
	"log"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// copyBytes is about the size of a bulk request.
const copyBytes = 256 << 10

// copyWorkload finds the machine's limit, with no broker: sockets are copied to files in the working
// directory, and those back to sockets. Each end does nothing else with the bytes.
func copyWorkload(o options) (r result) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	each := o.maxBytes / int64(o.producers) / copyBytes * copyBytes
	var files []*os.File
	for range o.producers {
		file, err := os.CreateTemp(".", "copy")
		must(err)
		must(os.Remove(file.Name()))
		files = append(files, file)
	}
	// Runs both ends of a connection for each file, and returns the MB/s over all of them.
	rate := func(server func(net.Conn, *os.File), client func(net.Conn)) float64 {
		var running sync.WaitGroup
		start := time.Now()
		for _, file := range files {
			near, err := net.Dial("tcp", listener.Addr().String())
			must(err)
			far, err := listener.Accept()
			must(err)
			running.Go(func() { server(far, file); must(far.Close()) })
			running.Go(func() { client(near); must(near.Close()) })
		}
		running.Wait()
		return float64(each) * float64(len(files)) / 1e6 / time.Since(start).Seconds()
	}

	r.CopyInRate = rate(func(c net.Conn, file *os.File) { copyThroughMemory(file, c, each) }, func(c net.Conn) {
		chunk := randomBytes(copyBytes)
		for range each / copyBytes {
			_, err := c.Write(chunk)
			must(err)
		}
	})
	syscall.Sync()
	r.CopyOutRate = rate(func(c net.Conn, file *os.File) {
		_, err := file.Seek(0, io.SeekStart)
		must(err)
		_, err = io.Copy(c, file) // by sendfile
		must(err)
	}, func(c net.Conn) { copyThroughMemory(io.Discard, c, each) })
	return r
}

func copyThroughMemory(to io.Writer, from io.Reader, expected int64) {
	// The wrappers hide the methods with which io would choose a way, and a buffer, of its own.
	copied, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, copyBytes))
	must(err)
	if copied != expected {
		log.Fatalf("copied %d bytes of %d", copied, expected)
	}
}
