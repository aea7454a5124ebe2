package clientcmd

import (
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"highwater/internal/access"
	"highwater/internal/cmdline"
)

// newPasswordVariable holds the password to set, where passwordVariable holds the one to log in with.
const newPasswordVariable = "HIGHWATER_NEW_PASSWORD"

func newPasswordFlag() cli.Flag {
	return &cli.StringFlag{Name: "password-file", Usage: "the `FILE` with the new password; /dev/stdin reads a pipe", TakesFile: true}
}

// newPassword takes the password for a user from a file, the environment or the terminal.
func newPassword(c *cli.Context, user string) (string, error) {
	var err error
	password := os.Getenv(newPasswordVariable)
	switch {
	case c.IsSet("password-file"):
		if password, err = cmdline.ReadSecret(c.String("password-file")); err != nil {
			return "", cmdline.Usagef("--password-file: %w", err)
		}
	case password != "":
	case !isTerminal(os.Stdin):
		return "", cmdline.Usagef("there is no terminal to ask for the password; give --password-file or %s", newPasswordVariable)
	default:
		if password, err = promptTwice(c, user); err != nil {
			return "", err
		}
	}
	if err := access.CheckNewPassword(password); err != nil {
		return "", cmdline.Usagef("%w", err)
	}
	return password, nil
}

func promptTwice(c *cli.Context, user string) (string, error) {
	first, err := promptSecret(c, "New password for "+cmdline.Printable(user)+": ")
	if err != nil {
		return "", err
	}
	second, err := promptSecret(c, "Again: ")
	if err == nil && first != second {
		err = errors.New("the passwords differ, so nothing was changed")
	}
	return first, err
}

// promptSecret reads a line without echo. An interrupt leaves the terminal as it was.
func promptSecret(c *cli.Context, prompt string) (string, error) {
	terminal := int(os.Stdin.Fd())
	before, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	fmt.Fprint(c.App.ErrWriter, prompt)
	defer fmt.Fprintln(c.App.ErrWriter)
	var line []byte
	read := make(chan error, 1)
	go func() { // a read from a terminal cannot be cancelled, so after an interrupt this ends with the process
		var err error
		line, err = term.ReadPassword(terminal)
		read <- err
	}()
	select {
	case err := <-read:
		return string(line), err
	case <-c.Done():
		return "", errors.Join(c.Err(), term.Restore(terminal, before))
	}
}
