package produce

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// batchOverhead is a batch's header and, since franz-go counts it too, the length before it.
	batchOverhead = 61 + 4
	// rawRecordBytes fills a pipe, and lets many records share a batch.
	rawRecordBytes = 64 << 10
)

// batchBytes returns the size of an uncompressed batch that holds only r.
func batchBytes(r *kgo.Record) int {
	sized := func(n int) int { return kbin.VarlongLen(int64(n)) + n }
	const attributesAndDeltas = 3
	body := attributesAndDeltas + sized(len(r.Key)) + sized(len(r.Value)) + kbin.VarlongLen(int64(len(r.Headers)))
	for _, h := range r.Headers {
		body += sized(len(h.Key)) + sized(len(h.Value))
	}
	return batchOverhead + sized(body)
}

// RawRecordBytes returns the size to cut raw input to, so that a record with these headers fits
// the topic's max.message.bytes.
func RawRecordBytes(maxMessageBytes int, headers []kgo.RecordHeader) int {
	const longerLengths = 4 // of the value and of the record, two bytes each
	room := maxMessageBytes - batchBytes(&kgo.Record{Headers: headers}) - longerLengths
	return max(1, min(rawRecordBytes, room))
}
