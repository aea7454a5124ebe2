package nodecmd

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// child is one node process of `dev`.
type child struct {
	id      int
	cmd     *exec.Cmd
	logPath string
}

// startChild starts a node that appends to the log at logPath, and sends it to exits once it has ended.
func startChild(id int, executable string, arguments []string, logPath string, exits chan<- *child) (*child, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(executable, append(arguments, "--"+lifelineFlag)...)
	cmd.Args[0] = program
	cmd.Stdout, cmd.Stderr = log, log
	// A variable meant for one node, such as its advertised address, would be wrong for these.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, variablePrefix) })
	// In a group of its own the node does not get the terminal's Ctrl-C on top of our SIGTERM. And
	// if it is paused when we die, the kernel hangs up on it, as on any stopped, orphaned group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := cmd.StdinPipe(); err != nil { // the lifeline, which cmd holds open until Wait returns
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &child{id: id, cmd: cmd, logPath: logPath}
	go func() {
		_ = cmd.Wait() // failure reads the outcome from cmd.ProcessState
		exits <- c
	}()
	return c, nil
}

func (c *child) pid() int { return c.cmd.Process.Pid }

func (c *child) signal(s syscall.Signal) {
	_ = c.cmd.Process.Signal(s) // fails only if it has ended, which exits reports
}

// failure says why a child ended, in its own last words if it left any.
func (c *child) failure() string {
	if c.cmd.ProcessState.ExitCode() > 0 {
		if message, ok := strings.CutPrefix(lastLine(c.logPath), program+": "); ok {
			return message
		}
	}
	return fmt.Sprintf("%v (log: %s)", c.cmd.ProcessState, c.logPath)
}

// lastLine returns "" if the file cannot be read.
func lastLine(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	_, _ = file.Seek(-4096, io.SeekEnd) // a shorter file is read whole
	tail, _ := io.ReadAll(file)
	text := strings.TrimSpace(string(tail))
	return text[strings.LastIndexByte(text, '\n')+1:]
}

func isReady(ctx context.Context, site string, config *tls.Config) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, site+"/readyz", nil)
	if err != nil {
		return false
	}
	request.Close = true
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config}}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}
