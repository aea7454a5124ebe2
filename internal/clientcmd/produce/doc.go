// Package produce sends an input's records to a topic, and accounts for every one of them: it was
// acknowledged, it was not written, or its outcome is unknown.
//
// franz-go does the batching, ordering and retrying. It does not say why it retries or whether a
// record that it failed may have been stored, and it retries an idempotent batch without end. So
// this package watches the Produce requests and replies on the wire, and keeps the time itself.
package produce
