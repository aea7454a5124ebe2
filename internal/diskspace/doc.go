// Package diskspace watches the free space under a data directory, and keeps a reserve there.
package diskspace
