package admin

import (
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Key is the Kafka API key of Highwater's own calls: "HW" in ASCII, far above Kafka's keys.
// Sharing the client port gives them its connections, limits and authentication.
const Key int16 = 0x4857

// MaxVersion is the newest version of the envelope. Within a version, JSON fields are only added.
const MaxVersion int16 = 0

// Method names a call.
type Method string

// The calls, and what each answers with.
const (
	DescribeTopic   Method = "describe_topic"   // Request.Topic gives Response.Topic
	DescribeCluster Method = "describe_cluster" // gives Response.Cluster
)

// Request is a call. On the wire it is JSON after a request header without tags.
type Request struct {
	Version int16  `json:"-"`
	Method  Method `json:"method"`
	Topic   string `json:"topic,omitempty"`
	// Args belong to a Call. Data is for one that carries records, and follows the JSON as it is.
	Args json.RawMessage `json:"args,omitempty"`
	Data []byte          `json:"-"`
}

// Response answers a Request. On the wire it is JSON after a response header without tags.
type Response struct {
	Version int16 `json:"-"`
	// ErrorCode is one of Kafka's, or 0.
	ErrorCode    int16           `json:"error_code"`
	ErrorMessage string          `json:"error_message,omitempty"`
	Topic        *TopicStatus    `json:"topic,omitempty"`
	Cluster      *ClusterStatus  `json:"cluster,omitempty"`
	Result       json.RawMessage `json:"result,omitempty"` // of a Call
}

// Call is a method, with the types that it takes and gives.
type Call[Args, Result any] struct{ Method Method }

// Request returns the request that makes the call.
func (c Call[Args, Result]) Request(args Args) *Request {
	return &Request{Method: c.Method, Args: appendJSON(nil, args)}
}

// Result returns what a response without an error code holds.
func (c Call[Args, Result]) Result(r *Response) (result Result, err error) {
	if err := json.Unmarshal(r.Result, &result); err != nil {
		return result, fmt.Errorf("the answer to %s: %w", c.Method, err)
	}
	return result, nil
}

var (
	_ kmsg.Request  = (*Request)(nil)
	_ kmsg.Response = (*Response)(nil)
)
