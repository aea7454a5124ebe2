// Package inspect prints and checks a stopped node's files, and changes none of them.
// It is the part of `highwater-node inspect` and `verify` that knows what payloads mean.
package inspect
