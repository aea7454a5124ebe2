package produce

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"highwater/internal/clientcmd/recordio"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// wire is a tapped connection whose node is played by the test.
type wire struct {
	net.Conn
	replies bytes.Buffer
	written int
}

func (w *wire) Write(p []byte) (int, error) { w.written++; return len(p), nil }
func (w *wire) Read(p []byte) (int, error)  { return w.replies.Read(p) }
func (w *wire) Close() error                { return nil }

// story is a producer's history, told step by step.
type story struct {
	*testing.T
	ledger  *ledger
	wire    *wire
	tap     *tap
	version int16
	tickets map[int64]ticket
}

func newStory(t *testing.T, version int16) *story {
	s := &story{T: t, ledger: newLedger(), wire: &wire{}, version: version, tickets: map[int64]ticket{}}
	s.tap = &tap{Conn: s.wire, ledger: s.ledger, replies: true}
	return s
}

func (s *story) read(lines ...int64) {
	for _, line := range lines {
		s.tickets[line], _ = s.ledger.admit(recordio.Span{First: line, Last: line})
	}
}

func (s *story) request() error {
	_, err := s.tap.Write(new(kmsg.RequestFormatter).AppendRequest(nil, &kmsg.ProduceRequest{Version: s.version}, 1))
	return err
}

func replyFrame(version int16, code *kerr.Error) []byte {
	partition := kmsg.NewProduceResponseTopicPartition()
	if code != nil {
		partition.ErrorCode, partition.ErrorMessage = code.Code, new("the node's words")
	}
	reply := kmsg.ProduceResponse{Version: version, Topics: []kmsg.ProduceResponseTopic{{Partitions: []kmsg.ProduceResponseTopicPartition{partition}}}}
	frame := make([]byte, 8)
	if reply.IsFlexible() {
		frame = bytes.Repeat([]byte{0}, 9)
	}
	frame = reply.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

// exchange pipelines one request for each code, then reads the replies a byte at a time.
func (s *story) exchange(codes ...*kerr.Error) {
	for _, code := range codes {
		if err := s.request(); err != nil {
			s.Fatal(err)
		}
		s.wire.replies.Write(replyFrame(s.version, code))
	}
	if _, err := io.ReadAll(iotest.OneByteReader(s.tap)); err != nil {
		s.Fatal(err)
	}
}

func (s *story) settle(err error, lines ...int64) {
	for _, line := range lines {
		s.ledger.settle(s.tickets[line], 1, err)
	}
}

func (s *story) giveUp(lines ...int64) {
	s.ledger.seal()
	s.ledger.abandon()
	s.settle(kgo.ErrClientClosed, lines...)
}

func TestOutcomes(t *testing.T) {
	const nothing = "line "
	for name, c := range map[string]struct {
		tell                func(s *story)
		notWritten, unknown string
	}{
		"never sent": {func(s *story) {
			s.read(1)
			s.giveUp(1)
		}, "line 1", nothing},
		"refused every time": {func(s *story) {
			s.read(1, 2, 3)
			s.exchange(kerr.NotEnoughReplicas, kerr.NotEnoughReplicas)
			s.giveUp(3, 1, 2)
		}, "lines 1-3", nothing},
		"a refusal does not undo an earlier doubt": {func(s *story) {
			s.read(1, 2)
			s.exchange(kerr.NotEnoughReplicasAfterAppend)
			s.read(3)
			s.exchange(kerr.NotEnoughReplicas)
			s.giveUp(1, 2, 3)
		}, "line 3", "lines 1-2"},
		"no reply": {func(s *story) {
			s.read(1)
			_ = s.request()
			s.giveUp(1)
		}, nothing, "line 1"},
		"connection lost": {func(s *story) {
			s.read(1)
			_ = s.request()
			s.tap.Close()
			s.exchange(kerr.NotLeaderForPartition)
			s.giveUp(1)
		}, nothing, "line 1"},
		"a code that promises nothing": {func(s *story) {
			s.read(1)
			s.exchange(kerr.UnknownServerError)
			s.settle(kerr.UnknownServerError, 1)
		}, nothing, "line 1"},
		"acknowledged as the client closes": {func(s *story) {
			s.read(1)
			s.exchange(nil)
			s.giveUp(1)
		}, nothing, "line 1"},
		"an old doubt does not reach later lines, and ranges span blank ones": {func(s *story) {
			s.read(1)
			s.exchange(kerr.RequestTimedOut, nil)
			s.settle(nil, 1)
			s.read(2, 5, 6, 7)
			s.exchange(kerr.MessageTooLarge, nil)
			s.settle(nil, 6)
			s.settle(kerr.MessageTooLarge, 2, 5, 7)
		}, "lines 2-5, 7", nothing},
	} {
		t.Run(name, func(t *testing.T) {
			for _, version := range []int16{8, 9} {
				s := newStory(t, version)
				c.tell(s)
				outcome := s.ledger.balance()
				if got := outcome.NotWritten.Describe("line"); got != c.notWritten {
					t.Errorf("v%d: not written: %q, want %q", version, got, c.notWritten)
				}
				if got := outcome.Unknown.Describe("line"); got != c.unknown {
					t.Errorf("v%d: unknown: %q, want %q", version, got, c.unknown)
				}
			}
		})
	}
}

func TestTheReasonForRetriesLastsUntilProgress(t *testing.T) {
	s := newStory(t, 8)
	s.read(1)
	s.exchange(kerr.NotEnoughReplicas, kerr.OutOfOrderSequenceNumber)
	if got := s.ledger.status().refusal; got == nil || got.Error() != "the node's words (NOT_ENOUGH_REPLICAS)" {
		t.Errorf("the reason is %v", got)
	}
	s.settle(nil, 1)
	if got := s.ledger.status().refusal; got != nil {
		t.Errorf("after an acknowledgement the reason is still %v", got)
	}
}

func TestNothingLeavesAfterGivingUp(t *testing.T) {
	s := newStory(t, 8)
	s.giveUp()
	if err := s.request(); !errors.Is(err, net.ErrClosed) || s.wire.written > 0 {
		t.Errorf("a request gave %v, and %d were written", err, s.wire.written)
	}
	if _, ok := s.ledger.admit(recordio.Span{}); ok {
		t.Error("a record was admitted")
	}
}

func TestRawRecordsFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(200, 2*rawRecordBytes).Draw(t, "max.message.bytes")
		headers := []kgo.RecordHeader{{Key: rapid.StringN(0, -1, 100).Draw(t, "header")}}
		record := &kgo.Record{Value: make([]byte, RawRecordBytes(limit, headers)), Headers: headers}
		if size := batchBytes(record); size > limit {
			t.Fatalf("the batch has %d bytes", size)
		}
	})
}

func FuzzJudge(f *testing.F) {
	f.Add(replyFrame(8, kerr.NotEnoughReplicas)[4:], uint8(8))
	f.Add(replyFrame(9, nil)[4:], uint8(9))
	f.Fuzz(func(t *testing.T, frame []byte, version uint8) {
		v := judge(frame, int16(version%10))
		if code, ok := errors.AsType[*kerr.Error](v.refusal); ok && !notWritten[code] && !v.inDoubt {
			t.Fatalf("%v left no doubt", code)
		}
	})
}

// FuzzTap is about where replies end, so it leaves their versions to FuzzJudge.
func FuzzTap(f *testing.F) {
	const version = 8
	replies := slices.Concat(replyFrame(version, nil), replyFrame(version, kerr.NotEnoughReplicas), replyFrame(version, kerr.RequestTimedOut))
	f.Add(replies, uint8(3), []byte{0, 2, 40})
	f.Add(replies, uint8(2), []byte{})
	f.Add(replies[:len(replies)-1], uint8(4), []byte{200})
	f.Add([]byte{0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff}, uint8(2), []byte{4})
	f.Fuzz(func(t *testing.T, stream []byte, requests uint8, sizes []byte) {
		requests %= 8
		tell := func(size func(read int) int) string {
			s := newStory(t, version)
			s.read(1)
			for range requests {
				if err := s.request(); err != nil {
					t.Fatal(err)
				}
			}
			s.wire.replies.Write(stream)
			var passed []byte
			for read := 0; len(passed) < len(stream); read++ {
				piece := make([]byte, size(read))
				n, err := s.tap.Read(piece)
				if err != nil {
					t.Fatal(err)
				}
				passed = append(passed, piece[:n]...)
			}
			l := s.ledger
			told := fmt.Sprintf("%d unanswered, accepted: %v, doubtful: %d, refusal: %v", l.unanswered, !l.accepted.IsZero(), l.doubtful, l.refusal)
			if s.tap.Close(); l.unanswered != 0 || !bytes.Equal(passed, stream) {
				t.Fatalf("it passed on %x, and left %d requests unanswered", passed, l.unanswered)
			}
			return told
		}
		whole := tell(func(int) int { return len(stream) })
		inPieces := tell(func(read int) int {
			if read < len(sizes) {
				return int(sizes[read])
			}
			return 1
		})
		if whole != inPieces {
			t.Fatalf("whole: %s\nin pieces: %s", whole, inPieces)
		}
	})
}
