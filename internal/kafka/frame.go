package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/wire"
)

const (
	// prefixSize covers a request's length, key, version and correlation id.
	prefixSize = 12
	// minRequestBytes is a header with a null client id. Like every size here, it leaves out the length.
	minRequestBytes = 10
	// maxElements bounds the topics, partitions and other array elements of one request.
	maxElements = 1 << 16
)

// errBadRequest is input after which a connection cannot go on. Kafka has no reply for it.
var errBadRequest = errors.New("bad request")

// prefix is the start of a request, which is judged before any memory is taken for the rest.
type prefix struct {
	size          int
	api           *api
	version       int16
	correlationID int32
}

func (p prefix) String() string { return fmt.Sprintf("%s v%d", kmsg.NameForKey(p.api.key), p.version) }

// probesVersions reports an ApiVersions request of a version that we cannot read.
// It alone is answered nonetheless, since that is how a newer client learns our range.
func (p prefix) probesVersions() bool {
	return p.api.key == kmsg.ApiVersions.Int16() && p.version > p.api.maxVersion
}

// parseSize checks a request's first four bytes, so that garbage is refused without waiting for more.
func (s *Server) parseSize(b []byte) (int, error) {
	size := int64(int32(binary.BigEndian.Uint32(b)))
	if size < minRequestBytes {
		return 0, fmt.Errorf("%w: its length is %d; is the client speaking Kafka's protocol?", errBadRequest, size)
	}
	if size > s.settings.MaxRequestBytes {
		return 0, fmt.Errorf("%w: its length is %d, and socket.request.max.bytes is %d; is the client speaking TLS or HTTP?",
			errBadRequest, size, s.settings.MaxRequestBytes)
	}
	return int(size), nil
}

func (s *Server) parsePrefix(b []byte) (prefix, error) {
	size, err := s.parseSize(b)
	if err != nil {
		return prefix{}, err
	}
	key := int16(binary.BigEndian.Uint16(b[4:]))
	p := prefix{
		size:          size,
		api:           s.findAPI(key),
		version:       int16(binary.BigEndian.Uint16(b[6:])),
		correlationID: int32(binary.BigEndian.Uint32(b[8:])),
	}
	switch {
	case p.api == nil:
		return p, fmt.Errorf("%w: API %d (%s) is not served", errBadRequest, key, kmsg.NameForKey(key))
	case (p.version < p.api.minVersion || p.version > p.api.maxVersion) && !p.probesVersions():
		return p, fmt.Errorf("%w: %s is not served; use v%d to v%d", errBadRequest, p, p.api.minVersion, p.api.maxVersion)
	case int64(size) > p.api.maxBytes:
		return p, fmt.Errorf("%w: %s has %d bytes, and the limit is %d", errBadRequest, p, size, p.api.maxBytes)
	}
	return p, nil
}

// outline is a request whose structure has been checked, but which is not decoded yet.
type outline struct {
	clientID, body []byte
	elements       int
}

// parseOutline walks what follows the prefix. As in Kafka, bytes after the last field are ignored.
func parseOutline(p prefix, flexible bool, rest []byte) (outline, error) {
	w := walker{in: *wire.NewReader(rest), version: p.version, flexible: flexible}
	clientID := w.in.Take(w.fixedLength(2))
	w.tags()
	atBody := w.in
	w.structure(p.api.layout)
	w.in.Rest()
	if w.elements > maxElements {
		return outline{}, fmt.Errorf("%w: %s has more than %d array elements and tags", errBadRequest, p, maxElements)
	}
	if err := w.in.Finish(); err != nil {
		return outline{}, fmt.Errorf("%w: %s: %w", errBadRequest, p, err)
	}
	return outline{clientID: clientID, body: atBody.Rest(), elements: w.elements}, nil
}

// vectored is a response that lends its large parts to the socket, where kmsg would copy them.
type vectored interface {
	// appendBuffers returns head followed by the response's body.
	appendBuffers(head []byte) net.Buffers
}

// encodeReply returns the frame that carries resp.
func encodeReply(correlationID int32, resp kmsg.Response) net.Buffers {
	head := binary.BigEndian.AppendUint32(make([]byte, 4, 128), uint32(correlationID))
	// A client must read ApiVersions' header before it knows our versions, so that never has tags.
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		head = append(head, 0)
	}
	var frame net.Buffers
	if v, ok := resp.(vectored); ok {
		frame = v.appendBuffers(head)
	} else {
		frame = net.Buffers{resp.AppendTo(head)}
	}
	size := -4
	for _, part := range frame {
		size += len(part)
	}
	binary.BigEndian.PutUint32(frame[0], uint32(size))
	return frame
}
