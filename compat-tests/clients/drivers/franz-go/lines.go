package main

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// parseRecord reads the one-line form of a record that every driver shares.
func parseRecord(line string) *kgo.Record {
	fields := strings.Fields(line)
	record := &kgo.Record{
		Partition: int32(must(strconv.ParseInt(fields[0], 10, 32))),
		Timestamp: time.UnixMilli(must(strconv.ParseInt(fields[2], 10, 64))),
		Key:       parseBytes(fields[3]),
		Value:     parseBytes(fields[4]),
	}
	for _, header := range fields[5:] {
		name, value, _ := strings.Cut(header, "=")
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: parseBytes(value)})
	}
	return record
}

func formatRecord(record *kgo.Record) string {
	line := fmt.Sprintf("%d %d %d %s %s", record.Partition, record.Offset,
		record.Timestamp.UnixMilli(), formatBytes(record.Key), formatBytes(record.Value))
	for _, header := range record.Headers {
		line += " " + header.Key + "=" + formatBytes(header.Value)
	}
	return line
}

func parseBytes(field string) []byte {
	if field == "-" {
		return nil
	}
	return must(hex.DecodeString(field[1:]))
}

func formatBytes(data []byte) string {
	if data == nil {
		return "-"
	}
	return "x" + hex.EncodeToString(data)
}
