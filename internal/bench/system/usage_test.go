package system

import (
	"os"
	"runtime"
	"testing"
	"time"
)

const stat = "77 (a) b) c) S 1 77 77 0 -1 4194304 90 0 0 0 120 30 5 6 20 0 9 0 4242 1000000 256 18446744073709551615"

func TestParseStat(t *testing.T) {
	got, err := parseStat([]byte(stat))
	if want := (Usage{CPU: 1500 * time.Millisecond, Memory: 256 * int64(os.Getpagesize())}); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func FuzzParseStat(f *testing.F) {
	f.Add([]byte(stat))
	f.Add([]byte("1 (a"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if got, err := parseStat(text); err == nil && (got.CPU < 0 || got.Memory < 0) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestWatch(t *testing.T) {
	spin := func() {
		for start := OwnCPU(); OwnCPU()-start < 10*procTick; {
			runtime.Gosched()
		}
	}
	if used, known := Watch(nil, spin); known {
		t.Errorf("without pids it reports %+v", used)
	}
	if used, known := Watch([]int{os.Getpid()}, spin); known != (runtime.GOOS == "linux") || known && (used.CPU < 5*procTick || used.Memory == 0) {
		t.Errorf("got %+v, %v", used, known)
	}
}
