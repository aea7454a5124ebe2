package system

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"highwater/internal/notify"
)

// process is a node that this program runs. It keeps its arguments and its log across restarts.
type process struct {
	args     []string
	log      string
	readyURL string
	tls      *tls.Config // for that URL

	cmd    *exec.Cmd // nil once it has been ended on purpose
	exited chan struct{}
}

func (p *process) start() error {
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.args[0], p.args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, childAttributes()
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // the outcome is in ProcessState
		close(exited)
	}()
	return nil
}

// crashed returns an error if the process has ended by itself.
func (p *process) crashed() error {
	select {
	case <-p.exited:
	default:
		return nil
	}
	log, _ := os.ReadFile(p.log) // without it, the error just says less
	return fmt.Errorf("%s ended by itself (%v); its log ends:\n%s",
		filepath.Base(p.args[0]), p.cmd.ProcessState, strings.TrimSpace(string(log[max(len(log)-1000, 0):])))
}

func (p *process) awaitReady(ctx context.Context) error {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: p.tls}}
	for start := time.Now(); time.Since(start) < Patience; {
		if response, err := client.Get(p.readyURL); err == nil {
			_ = response.Body.Close()
			if response.StatusCode == http.StatusOK {
				return nil
			}
		}
		if err := p.crashed(); err != nil {
			return err
		}
		if !notify.Sleep(ctx, 5*time.Millisecond) {
			return ctx.Err()
		}
	}
	return fmt.Errorf("%s is not ready after %s", p.readyURL, Patience)
}

// end sends a signal, and waits until the process is gone.
func (p *process) end(signal syscall.Signal) error {
	if p.cmd == nil {
		return nil
	}
	defer func() { p.cmd = nil }()
	if err := p.crashed(); err != nil {
		return err
	}
	_ = p.cmd.Process.Signal(signal) // it fails only if the process has just ended
	select {
	case <-p.exited:
		return nil
	case <-time.After(Patience):
		_ = p.cmd.Process.Kill()
		<-p.exited
		return fmt.Errorf("%s was still running %s after the signal %q", filepath.Base(p.args[0]), Patience, signal)
	}
}

// processes are the nodes of one cluster.
type processes []*process

// start returns when all are ready, or else leaves none running.
func (all processes) start(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			_ = all.Close() // it could only repeat the error
		}
	}()
	for _, p := range all {
		if err := p.start(); err != nil {
			return err
		}
	}
	for _, p := range all {
		if err := p.awaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (all processes) Pids() []int {
	var pids []int
	for _, p := range all {
		if p.cmd != nil {
			pids = append(pids, p.cmd.Process.Pid)
		}
	}
	return pids
}

// Close kills the nodes, whose data is of no more use. It fails if one had crashed.
func (all processes) Close() (err error) {
	for _, p := range all {
		err = errors.Join(err, p.end(syscall.SIGKILL))
	}
	return err
}

// nodeAddresses are where one node listens.
type nodeAddresses struct{ client, peer, http string }

// freeAddresses returns loopback addresses for a cluster. The ports lie below those that the kernel
// hands out, so that no connection takes one while its node is down.
func freeAddresses() ([]nodeAddresses, error) {
	const lowest, ports = 12000, 4000
	var free []string
	for _, i := range rand.Perm(ports) {
		address := fmt.Sprint("127.0.0.1:", lowest+i)
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			free = append(free, address)
		}
		if len(free) == 3*Replicas {
			nodes := make([]nodeAddresses, Replicas)
			for n := range nodes {
				nodes[n] = nodeAddresses{free[3*n], free[3*n+1], free[3*n+2]}
			}
			return nodes, nil
		}
	}
	return nil, fmt.Errorf("too few ports are free from %d to %d", lowest, lowest+ports-1)
}
