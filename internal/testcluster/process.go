package testcluster

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Patience bounds every wait of this package. It only turns a hang into a failure, so it is long.
const Patience = 90 * time.Second

// Eventually waits until check returns nil, and fails the test with its last error otherwise.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}

// Command returns a command that dies with the test process and sees none of its HIGHWATER_ variables.
func Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "HIGHWATER_") })
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0") // or each exit takes a second
	cmd.SysProcAttr = childAttributes()
	cmd.WaitDelay = 5 * time.Second // for a grandchild that keeps the output open
	return cmd
}

// NodeCommand returns a Command for highwater-node.
func NodeCommand(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return Command(must(t, nodeProgram), args...)
}

// ClientCommand returns a Command for highwater, with no brokers set.
func ClientCommand(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return Command(must(t, clientProgram), args...)
}

// Result is what a program left behind.
type Result struct {
	Stdout, Stderr string
	ExitCode       int // -1 if a signal ended it
}

// String is for the message of a failed test.
func (r Result) String() string {
	return fmt.Sprintf("exit %d\nstdout: %.4000s\nstderr: %.4000s", r.ExitCode, r.Stdout, r.Stderr)
}

// Process is a program that runs beside the test.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	ended          chan struct{}
}

// Spawn starts cmd and collects the output that cmd does not direct elsewhere.
// When the test ends, the process is killed if it still runs.
func Spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := spawn(t, cmd)
	t.Cleanup(p.Kill)
	return p
}

// Run runs cmd to its end.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	return spawn(t, cmd).Wait()
}

func spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, ended: make(chan struct{})}
	for stream, collected := range map[*io.Writer]*output{&cmd.Stdout: &p.stdout, &cmd.Stderr: &p.stderr} {
		if *stream == nil {
			*stream = collected
		}
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // Wait reads the outcome from cmd.ProcessState
		close(p.ended)
	}()
	return p
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Stdout returns what the process has written there so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has written there so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Running reports whether the process has not yet ended.
func (p *Process) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

// Kill sends SIGKILL and waits until the process is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.ended
}

// Wait waits for the process to end. The test fails if it hangs, panics or reports a race.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		p.t.Errorf("%s has not ended in %v", p.cmd, Patience)
		p.Signal(syscall.SIGQUIT) // a Go program prints its goroutines
		defer time.AfterFunc(5*time.Second, p.Kill).Stop()
		<-p.ended
	}
	result := Result{Stdout: p.Stdout(), Stderr: p.Stderr(), ExitCode: p.cmd.ProcessState.ExitCode()}
	if report := crashReport(result.Stderr); report != "" {
		p.t.Errorf("%s:\n%s", p.cmd, report)
	}
	return result
}

// WaitFor waits until either output holds text, and fails the test if the process ends without.
func (p *Process) WaitFor(text string) {
	p.t.Helper()
	Eventually(p.t, fmt.Sprintf("%s to print %q", p.cmd, text), func() error {
		running := p.Running()
		if strings.Contains(p.Stdout(), text) || strings.Contains(p.Stderr(), text) {
			return nil
		}
		if !running {
			p.t.Fatalf("%s ended without printing %q: %v", p.cmd, text, p.Wait())
		}
		return fmt.Errorf("so far:\n%.4000s\n%.4000s", p.Stdout(), p.Stderr())
	})
}

// crashReport returns the Go runtime's first report in a program's output, or "".
func crashReport(log string) string {
	for _, start := range []string{"WARNING: DATA RACE", "panic: ", "fatal error: ", "SIGQUIT: "} {
		if i := strings.Index("\n"+log, "\n"+start); i >= 0 {
			return fmt.Sprintf("%.60000s", log[i:])
		}
	}
	return ""
}

// output collects a stream while the test reads it.
type output struct {
	mu   sync.Mutex // guards text
	text strings.Builder
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
