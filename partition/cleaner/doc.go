// Package cleaner takes out of a replica's log what nobody needs: commands that a checkpoint has
// absorbed and, on a compacted topic, records whose key has a later one, aborted records, and expired
// tombstones and markers. Each replica cleans its own log in its own time. docs/cleaner.md has
// the whole argument.
//
// The log changes only by seglog.Log.Replace, which is atomic, and each replacement leaves a valid
// log. Progress is saved after the replacements that it speaks of, so a crash only repeats work.
package cleaner
