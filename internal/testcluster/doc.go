// Package testcluster runs clusters of real highwater-node processes for tests.
//
// A package that uses it calls Main from TestMain. The programs are built from the source tree on
// first use, with the race detector if the test has it. When a test ends, its nodes are stopped, and
// it fails if one crashed, reported a race or left data that `highwater-node verify` rejects.
// A failed test prints the end of each node's log.
//
// Two variables change that: HIGHWATER_TEST_BIN names a directory of programs to use as they are,
// and HIGHWATER_TEST_LOG sets the nodes' log level and prints their logs whole.
package testcluster
