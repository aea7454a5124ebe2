// Package layout has only tests. They hold the source tree to its shape: what lies at the top
// level, and which way imports point.
package layout
