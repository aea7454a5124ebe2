// Package recordio turns a user's input into records, and records into output: lines of text, lines
// of JSON, raw bytes and templates. It knows nothing of the network.
package recordio
