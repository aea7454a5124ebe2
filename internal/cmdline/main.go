package cmdline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/version"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// Main runs app with args, of which the first is the program's name, and returns the exit code.
//
// A flag may stand anywhere on the line. SIGINT or SIGTERM cancels the action's context, and a
// second one ends the process. An action's error is printed on app.ErrWriter and gives 1, unless it
// comes from Usagef or is a cli.ExitCoder; cli.Exit("", 1) fails without a message.
func Main(app *cli.App, args []string) int {
	Prepare(app)
	ctx, stop := watchSignals(app)
	defer stop()

	line, err := parseLine(app, args[1:])
	switch {
	case len(args) > 1 && args[1] == completeWord:
		complete(ctx, app, args[2:])
		return 0
	case err == nil:
		err = line.run(ctx, app)
	}
	if err == nil {
		return 0
	}

	code, message := exitFailure, err.Error()
	var coder cli.ExitCoder
	switch {
	case errors.As(err, new(usageError)):
		code, message = exitUsage, fmt.Sprintf("%s (see `%s --help`)", message, line.name())
	case errors.As(err, &coder):
		code = coder.ExitCode()
	case ctx.Err() != nil && message == context.Canceled.Error():
		message = "interrupted"
	}
	for text := range strings.Lines(message) {
		fmt.Fprintf(app.ErrWriter, "%s: %s\n", app.Name, Printable(strings.TrimSuffix(text, "\n")))
	}
	return code
}

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Usagef returns an error that says the command line is wrong. Main exits with 2 for it.
func Usagef(format string, a ...any) error { return usageError{fmt.Errorf(format, a...)} }

// Prepare adds what both programs share, as Main does first. It also takes error handling away from
// the library, which would print help and exit by itself.
func Prepare(app *cli.App) {
	if app.Version == "" {
		app.Version = version.String()
	}
	app.Commands = append(app.Commands, completionCommand(app.Name))
	app.HideHelpCommand = true
	app.ExitErrHandler = func(*cli.Context, error) {}
	app.OnUsageError = onUsageError
	for _, c := range descendants(app.Commands) {
		c.HideHelpCommand = true // or a topic could not be called "help"
		c.OnUsageError = onUsageError
	}
	app.Setup()
}

func descendants(commands []*cli.Command) []*cli.Command {
	var all []*cli.Command
	for _, c := range commands {
		all = append(append(all, c), descendants(c.Subcommands)...)
	}
	return all
}

// onUsageError gets the values that a flag refused, in the words of Go's flag package.
func onUsageError(_ *cli.Context, err error, _ bool) error {
	return Usagef("%s", strings.NewReplacer(
		"for flag -", "for --",
		": parse error", "",
	).Replace(err.Error()))
}

// echoWindow is how long a repeated signal counts as the same one. Wrappers such as timeout(1)
// signal both a process and its group.
const echoWindow = 200 * time.Millisecond

func watchSignals(app *cli.App) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	signals, done := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer close(done)
		var first time.Time
		for range signals {
			if first.IsZero() {
				first = time.Now()
				cancel()
			} else if time.Since(first) > echoWindow {
				fmt.Fprintf(app.ErrWriter, "%s: stopped at once by a second signal\n", app.Name)
				os.Exit(exitFailure)
			}
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		<-done
		cancel()
	}
}
