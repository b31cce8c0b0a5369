package main

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// conn is one connection. One goroutine may write to it while another receives.
type conn struct {
	net.Conn
	reader    *bufio.Reader
	reply     []byte
	formatter *kmsg.RequestFormatter
}

func dial(address string) (*conn, error) {
	return dialWithin(address, patience)
}

func dialWithin(address string, timeout time.Duration) (*conn, error) {
	socket, err := net.DialTimeout("tcp", address, timeout)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: socket, reader: bufio.NewReader(socket)}
	return c.withClientID("loadgen"), nil
}

func mustDial(address string) *conn {
	c, err := dial(address)
	must(err)
	return c
}

func (c *conn) withClientID(id string) *conn {
	c.formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(id))
	return c
}

// encode frames a request. Replies come in order, so none needs a correlation id.
func (c *conn) encode(request kmsg.Request) []byte {
	return c.formatter.AppendRequest(nil, request, 0)
}

// receive decodes the next reply. Byte slices in it are valid until the next call.
func (c *conn) receive(response kmsg.Response) error {
	var prefix [4]byte
	if _, err := io.ReadFull(c.reader, prefix[:]); err != nil {
		return err
	}
	size := int(binary.BigEndian.Uint32(prefix[:]))
	c.reply = slices.Grow(c.reply[:0], size)[:size]
	if _, err := io.ReadFull(c.reader, c.reply); err != nil {
		return err
	}
	headerBytes := 4
	if response.IsFlexible() {
		headerBytes++ // an empty list of tagged fields
	}
	return response.ReadFrom(c.reply[headerBytes:])
}

func call[R kmsg.Response](c *conn, request kmsg.Request) (R, error) {
	response := request.ResponseKind().(R)
	if _, err := c.Write(c.encode(request)); err != nil {
		return response, err
	}
	return response, c.receive(response)
}

func mustCall[R kmsg.Response](c *conn, request kmsg.Request) R {
	response, err := call[R](c, request)
	must(err)
	return response
}
