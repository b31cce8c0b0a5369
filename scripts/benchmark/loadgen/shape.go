package main

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"log"
	"os"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// The codecs, as a batch's attributes name them.
const (
	uncompressed = 0
	lz4Codec     = 3
	zstdCodec    = 4
)

// shape is what producers send.
type shape struct {
	partitions        int32
	producers         int // for each node
	batchesPerRequest int
	recordsPerBatch   int
	keyBytes          int
	valueBytes        int64 // the mean
	codec             int16
	text              *text // the values; they are random without it
}

// bulk follows a default Java producer, whose batch.size of 16 KiB has room for 15 such records.
var bulk = shape{partitions: 16, producers: 4, batchesPerRequest: 16, recordsPerBatch: 15, valueBytes: 1024}

var shapes = map[string]func(textFile string) shape{
	"bulk": func(string) shape { return bulk },
	"keyed": func(string) shape {
		return shape{
			partitions: 256, producers: 50, batchesPerRequest: 16, recordsPerBatch: 8, keyBytes: 16, valueBytes: 100,
		}
	},
	"singles": func(string) shape {
		s := bulk
		s.recordsPerBatch = 1
		return s
	},
	"given":     func(textFile string) shape { return given(uncompressed, textFile) },
	"given-lz4": func(textFile string) shape { return given(lz4Codec, textFile) },
	"lz4":       func(textFile string) shape { return compressed(lz4Codec, textFile) },
	"zstd":      func(textFile string) shape { return compressed(zstdCodec, textFile) },
}

// setValueBytes keeps a batch of several records at about its size.
func (s *shape) setValueBytes(valueBytes int64) {
	if s.recordsPerBatch > 1 {
		s.recordsPerBatch = max(1, int(int64(s.recordsPerBatch)*s.valueBytes/valueBytes))
	}
	s.valueBytes = valueBytes
}

// compressedFromBytes of text come to about batch.size.
const compressedFromBytes = 64 << 10

func compressed(codec int16, textFile string) shape {
	content, err := os.ReadFile(textFile)
	must(err)
	s, lines := bulk, bytes.Split(bytes.TrimSpace(content), []byte("\n"))
	s.codec, s.text, s.valueBytes = codec, &text{lines: lines}, int64(len(content)/len(lines))
	if s.valueBytes == 0 || s.valueBytes > compressedFromBytes {
		log.Fatalf("the lines of %s have %d bytes on average", textFile, s.valueBytes)
	}
	s.recordsPerBatch = int(compressedFromBytes / s.valueBytes)
	return s
}

// given takes its values from a file that has one in hex digits on each line.
func given(codec int16, textFile string) shape {
	s := compressed(codec, textFile)
	for i, line := range s.text.lines {
		value, err := hex.DecodeString(string(line))
		must(err)
		s.text.lines[i] = value
	}
	s.valueBytes /= 2
	s.recordsPerBatch = int(int64(bulk.recordsPerBatch) * bulk.valueBytes / s.valueBytes)
	return s
}

// text gives out its lines in turn, over and over.
type text struct {
	lines [][]byte
	next  int
}

func (s shape) allPartitions() []int32 {
	all := make([]int32, s.partitions)
	for i := range all {
		all[i] = int32(i)
	}
	return all
}

func (s shape) newKey() []byte {
	if s.keyBytes == 0 {
		return nil
	}
	return randomBytes(int64(s.keyBytes))
}

func (s shape) newValue() []byte {
	if s.text == nil {
		return randomBytes(s.valueBytes)
	}
	s.text.next++
	return s.text.lines[s.text.next%len(s.text.lines)]
}

func randomBytes(count int64) []byte {
	random := make([]byte, count)
	rand.Read(random)
	return random
}

var zstdEncoder, _ = zstd.NewWriter(nil) // only an option can make it fail

func (s shape) compress(records []byte) []byte {
	switch s.codec {
	case zstdCodec:
		return zstdEncoder.EncodeAll(records, nil)
	case lz4Codec:
		var out bytes.Buffer
		writer := lz4.NewWriter(&out)
		must(writer.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))) // as in Java
		_, err := writer.Write(records)
		must(err)
		must(writer.Close())
		return out.Bytes()
	}
	return records
}
