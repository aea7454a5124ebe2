package system

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"
)

// Usage is what a cluster's processes took.
type Usage struct {
	CPU    time.Duration // all of them together
	Memory int64         // the resident bytes of the largest
}

// Linux counts CPU time in /proc in hundredths of a second, whatever its own tick.
const procTick = 10 * time.Millisecond

var errStat = errors.New("its stat file has an unknown format")

// parseStat reads /proc/PID/stat. The program's name, in parentheses, may hold anything.
func parseStat(stat []byte) (Usage, error) {
	const firstField, userField, systemField, residentField = 3, 14, 15, 24
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= residentField-firstField {
		return Usage{}, errStat
	}
	field := func(n int) (uint64, error) { return strconv.ParseUint(string(fields[n-firstField]), 10, 36) }
	user, userErr := field(userField)
	kernel, kernelErr := field(systemField)
	pages, pagesErr := field(residentField)
	if cmp.Or(userErr, kernelErr, pagesErr) != nil {
		return Usage{}, errStat
	}
	return Usage{CPU: time.Duration(user+kernel) * procTick, Memory: int64(pages) * int64(os.Getpagesize())}, nil
}

func readUsage(pids []int) (total Usage, err error) {
	for _, pid := range pids {
		var one Usage
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if err == nil {
			one, err = parseStat(stat)
		}
		if err != nil {
			return Usage{}, fmt.Errorf("cannot watch process %d: %w", pid, err)
		}
		total = Usage{total.CPU + one.CPU, max(total.Memory, one.Memory)}
	}
	return total, nil
}

// Watch returns the CPU time that processes take while work runs, and their peak memory. It samples,
// because the kernel's own peak is that of a process's whole life. Without pids, or without Linux's
// /proc, known is false.
func Watch(pids []int, work func()) (used Usage, known bool) {
	before, err := readUsage(pids)
	if err != nil || len(pids) == 0 {
		work()
		return Usage{}, false
	}
	finished, peak := make(chan struct{}), make(chan int64)
	go func() {
		ticker := time.NewTicker(25 * time.Millisecond)
		defer ticker.Stop()
		for most := before.Memory; ; {
			select {
			case <-ticker.C:
				sample, _ := readUsage(pids) // the last reading reports a process that is gone
				most = max(most, sample.Memory)
			case <-finished:
				peak <- most
				return
			}
		}
	}()
	work()
	close(finished)
	after, err := readUsage(pids)
	return Usage{after.CPU - before.CPU, max(<-peak, after.Memory)}, err == nil
}

// OwnCPU returns the CPU time that this program has taken.
func OwnCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
