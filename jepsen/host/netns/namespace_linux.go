package netns

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// namespace is a network namespace that lives as long as its descriptor, sockets and processes.
type namespace struct{ file *os.File }

func newNamespace() (*namespace, error) {
	ns := &namespace{}
	return ns, away(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("make a network namespace: %w", err)
		}
		ns.file, err = os.Open(threadNamespace)
		return err
	})
}

// away calls f, which may move its thread to another namespace, and moves the thread back. The
// thread must live on, as the kernel kills the nodes that it started when it ends.
func away(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(threadNamespace)
	if err != nil {
		return err
	}
	defer home.Close()
	err = f()
	if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
		panic(fmt.Sprintf("netns: a thread cannot return to its own namespace: %v", err))
	}
	return err
}

// do calls f inside the namespace. The sockets and processes that f makes itself stay there.
func (ns *namespace) do(f func() error) error {
	return away(func() error {
		if err := unix.Setns(int(ns.file.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter a network namespace: %w", err)
		}
		return f()
	})
}

// path names the namespace for ip.
func (ns *namespace) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), ns.file.Fd()) }

func (ns *namespace) ip(ctx context.Context, commands ...string) error {
	return ns.script(ctx, commands, "ip", "-batch", "-")
}

func (ns *namespace) nft(ctx context.Context, commands ...string) error {
	return ns.script(ctx, commands, "nft", "-f", "-")
}

func (ns *namespace) script(ctx context.Context, lines []string, tool string, args ...string) error {
	cmd := exec.CommandContext(ctx, tool, args...)
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	return ns.do(func() error { return run(cmd) })
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd.Args[0], err, bytes.TrimSpace(output))
	}
	return nil
}
