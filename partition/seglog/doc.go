// Package seglog stores one replica of a partition. Its segment files are both the Raft log and
// the records that consumers read, so an entry can be found by Raft index, by offset and by time.
//
// The package owns the files, their recovery after a crash, and the detection of damage. It knows
// neither Raft nor Kafka: payloads and checkpoint states are opaque bytes. docs/storage.md has the
// formats and the crash argument, which rests on five rules:
//
//   - A segment is synced before the next one exists, so only the last can be torn.
//   - A bad frame is a torn tail only if nothing shows that it had been synced.
//   - A write or sync that failed is never tried again.
//   - Index files and checkpoints describe committed entries only, so truncation never touches them.
//   - Segments are dropped or replaced only by a swap, which a crash leaves undone or committed.
//
// A log has a floor. Above it is the Raft log, with every entry as it was appended. At and below it
// is the archive, which checkpoints stand for, and from which any entry may have been removed.
package seglog
