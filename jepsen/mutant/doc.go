// Package mutant builds nodes with deliberate bugs, to show that the harness can fail.
//
// A bug is an edit that reaches the compiler through `go build -overlay`. No source file of the
// product holds it, and no flag or build tag can turn it on.
package mutant
