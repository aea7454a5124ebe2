package layout

import (
	"regexp"
	"strings"
	"testing"
)

// On macOS these leave the data in the drive's cache. Only F_FULLFSYNC empties it, which
// os.File.Sync issues there, for directories too, and which bbolt gets by calling that.
var weakSync = regexp.MustCompile(`\b(syscall|unix|os)\.(Fsync|Fdatasync|Msync|Sync|SyncFileRange|O_SYNC|O_DSYNC)\b|\bNo(Grow)?Sync\b`)

func TestEverySyncReachesTheDiskOnMacOS(t *testing.T) {
	for file := range sources(t) {
		if strings.HasSuffix(file, "_linux.go") || layerOf(file) == 0 {
			continue
		}
		if found := weakSync.FindString(read(t, file)); found != "" {
			t.Errorf("%s uses %s, with which a sync may not reach the disk; use internal/vfs", file, found)
		}
	}
}
