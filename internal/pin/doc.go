// Package pin holds interfaces to what releases have promised. It is for tests.
//
// An interface is described as facts, one a line, such as a flag and its type. The files in testdata
// list those that are promised. A new fact is added by -update. One that no longer holds fails the
// test, with or without it.
package pin
