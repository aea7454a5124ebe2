// Package memfs is a vfs.FS in memory for tests, which can fail any call and can lose power.
//
// It promises as little as a real disk does. After a crash:
//
//   - what was synced is there;
//   - each sector of each unsynced write is there or not, whatever became of the others, and a
//     file may have grown by zeros or by garbage where a write was lost;
//   - each unsynced truncation, and each create, rename and removal in an unsynced directory,
//     has happened or not, whatever became of the others.
//
// A failed Sync behaves as on Linux: the data stays readable, but no later Sync writes it.
package memfs
