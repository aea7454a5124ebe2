// Package compaction tests the cleaner against real nodes. It has no code of its own.
package compaction
