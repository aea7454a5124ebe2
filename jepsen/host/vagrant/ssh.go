package vagrant

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// connection is one multiplexed ssh connection, opened on first use and again after it breaks.
type connection struct {
	config string // a file with the output of `vagrant ssh-config`
	host   string // a Host in that file
	socket string

	stop context.CancelFunc // ends the master; nil while there is none
	done chan struct{}      // closed once the master has exited
}

func (c *connection) command(ctx context.Context, master bool, remote string) *exec.Cmd {
	args := []string{
		"-F", c.config, "-S", c.socket, "-T",
		// The first value of an option wins, and Vagrant's log level would hide why a connection failed.
		"-o", "BatchMode=yes", "-o", "LogLevel=ERROR", "-o", "ConnectTimeout=20",
		"-o", "ServerAliveInterval=15", "-o", "ServerAliveCountMax=8",
	}
	if master {
		args = append(args, "-M")
	}
	cmd := exec.CommandContext(ctx, "ssh", append(args, c.host, remote)...)
	// A command's pipes are passed to the master, which holds them open after the command is killed.
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// open starts the master unless it runs. The master lives as long as the pipe to its standard
// input does, so not even a killed harness leaves it behind.
func (c *connection) open(ctx context.Context) error {
	if c.stop != nil {
		select {
		case <-c.done:
			c.close()
		default:
			return nil
		}
	}

	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	cmd := c.command(life, true, "echo && exec cat")
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it deletes its socket
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	_, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		stop()
		return err
	}
	if err := cmd.Start(); err != nil {
		stop()
		return err
	}

	giveUp := context.AfterFunc(ctx, stop)
	_, err := bufio.NewReader(stdout).ReadString('\n')
	if !giveUp() || err != nil {
		stop()
		return fmt.Errorf("connecting by ssh: %w", explain(ctx, cmp.Or(cmd.Wait(), err, ctx.Err()), &stderr))
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = cmd.Wait() // the next command opens a new connection, and reports if that fails
	}()
	c.stop, c.done = stop, done
	return nil
}

func (c *connection) close() {
	if c.stop != nil {
		c.stop()
		<-c.done
		c.stop = nil
	}
}

// run runs a program as root on the machine. Both streams may be nil.
func (c *connection) run(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	if err := c.open(ctx); err != nil {
		return err
	}
	cmd := c.command(ctx, false, "sudo -n "+shellWords(args))
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
	return explain(ctx, cmd.Run(), &stderr)
}

// shellWords quotes arguments for the remote shell, to which ssh hands them as one string.
func shellWords(args []string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// output runs a local command, and returns what it printed.
func output(ctx context.Context, cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	return string(out), explain(ctx, err, &stderr)
}

// explain adds the reason to a command's error, which alone says only "exit status 1" or "killed".
func explain(ctx context.Context, err error, stderr *bytes.Buffer) error {
	said := strings.Join(strings.Fields(stderr.String()), " ")
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case said == "":
		return err
	}
	return fmt.Errorf("%s (%w)", said, err)
}
