package main

import (
	"encoding/binary"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// batch is an encoded record batch, read and patched in place.
type batch []byte

// Where the fields of a batch's header start.
const (
	lengthAt     = 8
	lengthEnd    = 12
	crcAt        = 17
	crcCoversAt  = 21
	attributesAt = 21
	producerIDAt = 43
	epochAt      = 51
	sequenceAt   = 53
	countAt      = 57
)

// Bits of a batch's attributes.
const (
	codecBits        = 7
	transactionalBit = 1 << 4
	controlBit       = 1 << 5
)

// The end of an uncompressed batch's last value, before its count of headers, holds the time it was due.
const dueFromEnd = 9

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	bigEndian  = binary.BigEndian
)

// newBatch must be sealed before each send.
func (s shape) newBatch(producerID int64, epoch int16, records int) batch {
	now := time.Now().UnixMilli()
	header := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1,
		Attributes:           s.codec,
		Magic:                2,
		LastOffsetDelta:      int32(records - 1),
		FirstTimestamp:       now,
		MaxTimestamp:         now,
		ProducerID:           producerID,
		ProducerEpoch:        epoch,
		NumRecords:           int32(records),
	}
	for i := range records {
		record := kmsg.Record{OffsetDelta: int32(i), Key: s.newKey(), Value: s.newValue()}
		record.Length = int32(len(record.AppendTo(nil)) - 1) // less the length of 0, one byte
		header.Records = record.AppendTo(header.Records)
	}
	header.Records = s.compress(header.Records)
	b := header.AppendTo(nil)
	bigEndian.PutUint32(b[lengthAt:], uint32(len(b)-lengthEnd))
	return b
}

// cutBatch splits off the first batch, or returns nil if data holds no whole one.
func cutBatch(data []byte) (first batch, rest []byte) {
	if len(data) < lengthEnd {
		return nil, nil
	}
	size := lengthEnd + int(bigEndian.Uint32(data[lengthAt:]))
	if size > len(data) {
		return nil, nil
	}
	return data[:size], data[size:]
}

func (b batch) joinTransaction(producerID int64, epoch int16) {
	bigEndian.PutUint16(b[attributesAt:], transactionalBit)
	bigEndian.PutUint64(b[producerIDAt:], uint64(producerID))
	bigEndian.PutUint16(b[epochAt:], uint16(epoch))
}

func (b batch) seal(sequence int32, due time.Duration) {
	bigEndian.PutUint32(b[sequenceAt:], uint32(sequence))
	if !b.isCompressed() {
		bigEndian.PutUint64(b[len(b)-dueFromEnd:], uint64(due))
	}
	bigEndian.PutUint32(b[crcAt:], crc32.Checksum(b[crcCoversAt:], castagnoli))
}

func (b batch) intact() bool {
	return b.crc() == crc32.Checksum(b[crcCoversAt:], castagnoli)
}

func (b batch) offset() int64     { return int64(bigEndian.Uint64(b)) }
func (b batch) crc() uint32       { return bigEndian.Uint32(b[crcAt:]) }
func (b batch) producerID() int64 { return int64(bigEndian.Uint64(b[producerIDAt:])) }
func (b batch) sequence() int32   { return int32(bigEndian.Uint32(b[sequenceAt:])) }
func (b batch) records() int32    { return int32(bigEndian.Uint32(b[countAt:])) }

func (b batch) isMarker() bool { return bigEndian.Uint16(b[attributesAt:])&controlBit != 0 }

func (b batch) isCompressed() bool {
	return bigEndian.Uint16(b[attributesAt:])&codecBits != uncompressed
}

func (b batch) due() time.Duration {
	if b.isCompressed() {
		return untimed
	}
	return time.Duration(bigEndian.Uint64(b[len(b)-dueFromEnd:]))
}
