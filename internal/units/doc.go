// Package units reads and writes sizes and durations as people type them, such as 64MiB and 7d,
// and words quantities.
package units
