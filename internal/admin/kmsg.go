package admin

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Key implements kmsg.Request.
func (*Request) Key() int16 { return Key }

// MaxVersion implements kmsg.Request.
func (*Request) MaxVersion() int16 { return MaxVersion }

// SetVersion implements kmsg.Request.
func (r *Request) SetVersion(v int16) { r.Version = v }

// GetVersion implements kmsg.Request.
func (r *Request) GetVersion() int16 { return r.Version }

// IsFlexible implements kmsg.Request.
func (*Request) IsFlexible() bool { return false }

// AppendTo implements kmsg.Request.
func (r *Request) AppendTo(dst []byte) []byte { return append(appendJSON(dst, r), r.Data...) }

// ReadFrom implements kmsg.Request.
func (r *Request) ReadFrom(src []byte) error {
	d := json.NewDecoder(bytes.NewReader(src[:min(len(src), maxJSONBytes)]))
	err := d.Decode(r)
	r.Data = src[d.InputOffset():]
	return err
}

// maxJSONBytes bounds the part of a request that is decoded.
const maxJSONBytes = 64 << 10

// ResponseKind implements kmsg.Request.
func (r *Request) ResponseKind() kmsg.Response { return &Response{Version: r.Version} }

// Key implements kmsg.Response.
func (*Response) Key() int16 { return Key }

// MaxVersion implements kmsg.Response.
func (*Response) MaxVersion() int16 { return MaxVersion }

// SetVersion implements kmsg.Response.
func (r *Response) SetVersion(v int16) { r.Version = v }

// GetVersion implements kmsg.Response.
func (r *Response) GetVersion() int16 { return r.Version }

// IsFlexible implements kmsg.Response.
func (*Response) IsFlexible() bool { return false }

// AppendTo implements kmsg.Response.
func (r *Response) AppendTo(dst []byte) []byte { return appendJSON(dst, r) }

// ReadFrom implements kmsg.Response.
func (r *Response) ReadFrom(src []byte) error { return json.Unmarshal(src, r) }

// RequestKind implements kmsg.Response.
func (r *Response) RequestKind() kmsg.Request { return &Request{Version: r.Version} }

func appendJSON(dst []byte, message any) []byte {
	body, err := json.Marshal(message)
	if err != nil {
		panic(fmt.Sprintf("admin: %T holds a field that JSON cannot carry: %v", message, err))
	}
	return append(dst, body...)
}
