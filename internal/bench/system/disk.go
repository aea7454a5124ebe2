package system

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"highwater/internal/clientcmd/bench"
)

// Appends is what bare writers did: each appended Bytes, and fdatasynced after every write.
type Appends struct {
	Bytes   int64
	Took    time.Duration
	Latency bench.Latency // of the first writer's write and fdatasync
}

// Append has writers each append so many random pieces to a new file in dir.
func Append(ctx context.Context, dir string, writers, pieces, pieceSize int) (Appends, error) {
	piece := make([]byte, pieceSize)
	_, _ = rand.Read(piece) // it never fails
	latencies := make([]bench.Histogram, writers)
	start := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for i := range writers {
		group.Go(func() error {
			file, err := os.Create(filepath.Join(dir, fmt.Sprint("writer-", i+1)))
			if err != nil {
				return err
			}
			defer file.Close()
			for n := 0; n < pieces && ctx.Err() == nil; n++ {
				began := time.Now()
				if _, err := file.Write(piece); err != nil {
					return err
				}
				if err := syncData(file); err != nil {
					return fmt.Errorf("fdatasync %s: %w", file.Name(), err)
				}
				latencies[i].Add(time.Since(began))
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	return Appends{Bytes: int64(pieces) * int64(pieceSize), Took: time.Since(start), Latency: latencies[0].Latency()}, err
}

// Flush writes out what is pending on dir's file system, so that no run pays for the one before.
func Flush(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return syncFileSystem(file)
}
