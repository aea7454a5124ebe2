// Package backup copies topics, with their settings and group positions, from a running cluster
// into a directory, and from there into any cluster. docs/backup.md describes the directory.
//
// Data files never change once they are written. A backup is what its manifest names, and a
// manifest replaces the one before it only when all that it names is synced.
package backup
