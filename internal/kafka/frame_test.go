package kafka

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/fsm/metadata"
	"highwater/internal/admin"
	"highwater/internal/settings"
	"highwater/internal/wire"
)

func newTestServer(s settings.Node) *Server {
	server := NewServer(Config{Settings: s, Logger: hclog.NewNullLogger()})
	server.meters.policy = new(metadata.State).Policy
	return server
}

// fill gives every field a value, every array two elements and every structure a tag.
func fill(v reflect.Value) {
	if v.Type() == reflect.TypeFor[json.RawMessage]() {
		v.SetBytes([]byte(`{"a":1}`))
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			fill(v.Index(i))
		}
	case reflect.Struct:
		if tags, ok := v.Addr().Interface().(*kmsg.Tags); ok {
			tags.Set(99, []byte("tag"))
			return
		}
		for i := range v.NumField() {
			fill(v.Field(i))
		}
	case reflect.String:
		v.SetString("text")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Float64:
		v.SetFloat(0.5)
	case reflect.Uint8:
		v.SetUint(0x55)
	default:
		v.SetInt(0x55)
	}
}

// sampleRequests returns an empty and a full request of each version of each API.
func sampleRequests(s *Server) (samples []kmsg.Request) {
	for _, a := range s.apis {
		for version := a.minVersion; version <= a.maxVersion; version++ {
			full := a.newRequest()
			fill(reflect.ValueOf(full).Elem())
			samples = append(samples, at(version, a.newRequest()), at(version, full))
		}
	}
	return samples
}

// parse does to a whole frame what a connection does before it decodes.
func parse(s *Server, frame []byte) (kmsg.Request, outline, error) {
	p, err := s.parsePrefix(frame)
	if err != nil {
		return nil, outline{}, err
	}
	req := at(p.version, p.api.newRequest())
	if p.probesVersions() {
		return req, outline{}, errors.New("never decoded")
	}
	o, err := parseOutline(p, req.IsFlexible(), frame[prefixSize:])
	return req, o, err
}

func TestLayoutsMatchKmsg(t *testing.T) {
	s := newTestServer(settings.DefaultNode())
	for _, req := range sampleRequests(s) {
		if req.Key() == admin.Key {
			continue
		}
		w := walker{in: *wire.NewReader(req.AppendTo(nil)), version: req.GetVersion(), flexible: req.IsFlexible()}
		w.structure(s.findAPI(req.Key()).layout)
		if err := w.in.Finish(); err != nil {
			t.Errorf("the layout of %T v%d does not end where kmsg's encoding does", req, req.GetVersion())
		}
	}
}

func TestEveryTruncatedRequestIsRefused(t *testing.T) {
	s := newTestServer(settings.DefaultNode())
	for _, req := range sampleRequests(s) {
		frame := encodeRequest(req, 1)
		if _, o, err := parse(s, frame); err != nil || string(o.clientID) != "tester" || !bytes.Equal(o.body, req.AppendTo(nil)) {
			t.Fatalf("%T v%d: got %+v, %v", req, req.GetVersion(), o, err)
		}
		for size := prefixSize; size < len(frame) && req.Key() != admin.Key; size++ {
			if _, _, err := parse(s, frame[:size]); !errors.Is(err, errBadRequest) {
				t.Fatalf("%T v%d cut to %d of %d bytes: got %v", req, req.GetVersion(), size, len(frame), err)
			}
		}
	}
}

func TestElementsAreBoundedWithoutAllocating(t *testing.T) {
	s := newTestServer(settings.DefaultNode())
	produce := func(partitions int) []byte {
		topic := kmsg.ProduceRequestTopic{Partitions: make([]kmsg.ProduceRequestTopicPartition, partitions)}
		return encodeRequest(at(8, &kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{topic}}), 1)
	}
	atLimit := produce(maxElements - 1)
	p, err := s.parsePrefix(atLimit)
	if err != nil {
		t.Fatal(err)
	}
	if n := testing.AllocsPerRun(3, func() { _, err = parseOutline(p, false, atLimit[prefixSize:]) }); n != 0 || err != nil {
		t.Errorf("at the limit: %v allocations and %v", n, err)
	}

	tagged := kmsg.MetadataRequestTopic{Topic: new("t")}
	tagged.UnknownTags.Set(1, nil)
	manyTags := at(9, kmsg.NewPtrMetadataRequest())
	for range maxElements / 2 {
		manyTags.Topics = append(manyTags.Topics, tagged)
	}
	longName := at(9, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new(strings.Repeat("x", 1<<15))}}})
	for name, frame := range map[string][]byte{
		"partitions": produce(maxElements), "tags": encodeRequest(manyTags, 1), "long name": encodeRequest(longName, 1),
	} {
		if _, _, err := parse(s, frame); !errors.Is(err, errBadRequest) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// FuzzFrame checks that the count of elements bounds what kmsg then allocates.
func FuzzFrame(f *testing.F) {
	s := newTestServer(settings.DefaultNode())
	for _, req := range sampleRequests(s) {
		f.Add(encodeRequest(req, 1)[4:])
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if len(content) < minRequestBytes {
			return
		}
		req, o, err := parse(s, append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), content...))
		if err != nil {
			return
		}
		const background = 256 << 10 // what other goroutines may allocate meanwhile
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_ = req.ReadFrom(o.body)
		runtime.ReadMemStats(&after)
		if taken := int(after.TotalAlloc - before.TotalAlloc); taken > 8*len(content)+o.elements*elementBytes+background {
			t.Fatalf("%T of %d bytes and %d elements allocated %d bytes", req, len(content), o.elements, taken)
		}
	})
}

func TestTheManualListsEveryAPI(t *testing.T) {
	manual, err := os.ReadFile("../../docs/kafka.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, a := range newTestServer(settings.DefaultNode()).apis {
		name := strings.Replace(kmsg.NameForKey(a.key), "PartitionAssignments", "PartitionReassignments", 1) // as Kafka has it
		row := fmt.Sprintf("| %s | %d–%d |", name, a.minVersion, a.maxVersion)
		if a.minVersion == a.maxVersion {
			row = fmt.Sprintf("| %s | %d |", name, a.minVersion)
		}
		if a.key != admin.Key && !bytes.Contains(bytes.ToLower(manual), []byte(strings.ToLower(row))) {
			t.Errorf("docs/kafka.md lacks the row %s", row)
		}
	}
}
