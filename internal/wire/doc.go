// Package wire reads and writes the fields of Highwater's own binary formats: peer messages,
// commands and checkpoints. Integers are varints, and byte strings carry their length.
// A Reader checks every length against the input, so it is safe on untrusted bytes.
package wire
