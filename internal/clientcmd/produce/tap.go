package produce

import (
	"encoding/binary"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/clientcmd/remote"
)

// tap reports the Produce requests and replies of one connection to the ledger. It relies on
// franz-go writing each request in one call, and keeping Produce to connections of its own, where
// the handshake is over before the first one.
type tap struct {
	net.Conn
	ledger  *ledger
	replies bool // false with acks=none

	mu      sync.Mutex // guards all below
	version int16
	awaited int    // requests without a reply yet
	partial []byte // the start of the next reply
}

func (t *tap) Write(frame []byte) (int, error) {
	const keyAt, versionAt = 4, 6
	if len(frame) < versionAt+2 || kmsg.Key(binary.BigEndian.Uint16(frame[keyAt:])) != kmsg.Produce {
		return t.Conn.Write(frame)
	}
	if !t.ledger.sending() {
		return 0, net.ErrClosed
	}
	if !t.replies {
		n, err := t.Conn.Write(frame)
		t.ledger.answered(verdict{accepted: err == nil, inDoubt: err != nil && n > 0})
		return n, err
	}
	t.mu.Lock()
	t.version = int16(binary.BigEndian.Uint16(frame[versionAt:]))
	t.awaited++
	t.mu.Unlock()
	return t.Conn.Write(frame)
}

func (t *tap) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.awaited > 0 {
		t.partial = append(t.partial, p[:n]...)
	}
	for t.awaited > 0 && len(t.partial) >= 4 {
		end := 4 + int64(binary.BigEndian.Uint32(t.partial))
		if int64(len(t.partial)) < end {
			break
		}
		t.ledger.answered(judge(t.partial[4:end], t.version))
		t.partial = t.partial[end:]
		t.awaited--
	}
	return n, err
}

func (t *tap) Close() error {
	t.mu.Lock()
	for ; t.awaited > 0; t.awaited-- {
		t.ledger.answered(verdict{inDoubt: true})
	}
	t.mu.Unlock()
	return t.Conn.Close()
}

// notWritten holds the codes with which a node promises that it did not store the batch.
var notWritten = map[*kerr.Error]bool{
	kerr.CorruptMessage:             true,
	kerr.InvalidProducerEpoch:       true,
	kerr.InvalidRecord:              true,
	kerr.InvalidTimestamp:           true,
	kerr.KafkaStorageError:          true,
	kerr.LeaderNotAvailable:         true,
	kerr.MessageTooLarge:            true,
	kerr.NotEnoughReplicas:          true,
	kerr.NotLeaderForPartition:      true,
	kerr.OutOfOrderSequenceNumber:   true,
	kerr.RecordListTooLarge:         true,
	kerr.TopicAuthorizationFailed:   true,
	kerr.UnknownTopicOrPartition:    true,
	kerr.UnsupportedCompressionType: true,
}

// judge reads a Produce reply, after its length.
func judge(frame []byte, version int16) verdict {
	reply := kmsg.ProduceResponse{Version: version}
	header := kbin.Reader{Src: frame}
	header.Int32() // correlation id
	if reply.IsFlexible() {
		kmsg.SkipTags(&header)
	}
	if !header.Ok() || reply.ReadFrom(header.Src) != nil {
		return verdict{inDoubt: true}
	}
	var v verdict
	for _, topic := range reply.Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode == 0 {
				v.accepted = true
				continue
			}
			code := kerr.TypedErrorForCode(p.ErrorCode)
			v.inDoubt = v.inDoubt || !notWritten[code]
			// A sequence error mostly follows from the refusal of the batch before, which says more.
			if v.refusal == nil && p.ErrorCode != kerr.OutOfOrderSequenceNumber.Code {
				v.refusal = remote.Refused(p.ErrorCode, p.ErrorMessage)
			}
		}
	}
	return v
}
