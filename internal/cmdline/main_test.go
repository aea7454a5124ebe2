package cmdline

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/urfave/cli/v2"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func testApp() *cli.App {
	report := func(c *cli.Context) error {
		fmt.Fprintf(c.App.Writer, "brokers=%s n=%d dry=%v args=%q", c.String("brokers"), c.Int("partitions"), c.Bool("dry-run"), c.Args().Slice())
		return nil
	}
	failing := func(err error) cli.ActionFunc { return func(*cli.Context) error { return err } }
	return &cli.App{
		Name:  "app",
		Flags: []cli.Flag{&cli.StringFlag{Name: "brokers", Value: "home"}},
		Commands: []*cli.Command{
			{Name: "topic", Subcommands: []*cli.Command{
				{
					Name: "create", Usage: "Make a topic", Action: report,
					Flags:        []cli.Flag{&cli.IntFlag{Name: "partitions", Aliases: []string{"p"}}, &cli.BoolFlag{Name: "dry-run"}},
					BashComplete: func(c *cli.Context) { fmt.Fprintln(c.App.Writer, "on-"+c.String("brokers")) },
				},
				{Name: "trim", Action: report, Flags: []cli.Flag{&cli.IntFlag{Name: "before", Required: true}}},
			}},
			{Name: "fail", Action: failing(errors.New("disk \x1b[2J full"))},
			{Name: "quiet", Action: failing(cli.Exit("", 1))},
			{Name: "misuse", Action: failing(fmt.Errorf("wrapped: %w", Usagef("no")))},
			{Name: "signal", Action: func(c *cli.Context) error {
				if err := syscall.Kill(os.Getpid(), syscall.SIGTERM); err != nil {
					return err
				}
				<-c.Done()
				return c.Err()
			}},
		},
	}
}

func runApp(args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	app := testApp()
	app.Writer, app.ErrWriter = &out, &errs
	code = Main(app, append([]string{"app"}, args...))
	return code, out.String(), errs.String()
}

func TestCommandLines(t *testing.T) {
	for _, test := range []struct {
		line           string
		code           int
		stdout, stderr string
	}{
		{"topic create a --partitions 3 b --brokers x --dry-run", 0, `brokers=x n=3 dry=true args=["a" "b"]`, ""},
		{"--partitions 3 topic --brokers=x create a", 0, `brokers=x n=3 dry=false args=["a"]`, ""},
		{"topic create -p 1 --partitions -2", 0, `n=-2`, ""},
		{"topic create help - -5 -- --dry-run -h", 0, `dry=false args=["help" "-" "-5" "--dry-run" "-h"]`, ""},
		{"topic create --brokers --help", 0, `brokers=--help`, ""},
		{"topic create a --help", 0, "app topic create - Make a topic", ""},
		{"help topic create", 0, "app topic create - Make a topic", ""},
		{"topic -h", 0, "trim", ""},
		{"--help", 0, "completion", ""},
		{"topic trim --version", 0, "app version 0.", ""},
		{"", 2, "", "name a command: topic, fail"},
		{"topic", 2, "", "app: name a command: create, trim (see `app topic --help`)"},
		{"topic craete a", 2, "", `unknown command "craete"; did you mean create?`},
		{"topic create a --partition 3", 2, "", "unknown flag --partition; did you mean --partitions?"},
		{"--broker x topic create", 2, "", "unknown flag --broker; did you mean --brokers?"},
		{"topic trim --before 1 --dry-run", 2, "", "unknown flag --dry-run (see"},
		{"topic create --partitions", 2, "", "--partitions needs a value"},
		{"topic create --partitions many", 2, "", `invalid value "many" for --partitions (see`},
		{"topic trim", 2, "", "--before is required"},
		{"misuse", 2, "", "app: wrapped: no"},
		{"fail", 1, "", `app: disk \x1b[2J full`},
		{"quiet", 1, "", ""},
		{"signal", 1, "", "app: interrupted"},
		{"completion csh", 2, "", "bash, zsh or fish"},
	} {
		code, stdout, stderr := runApp(strings.Fields(test.line)...)
		matches := func(got, want string) bool { return strings.Contains(got, want) && (want != "" || got == "") }
		if code != test.code || !matches(stdout, test.stdout) || !matches(stderr, test.stderr) || strings.Count(stderr, "\n") > 1 {
			t.Errorf("app %s: exit %d, stdout %q, stderr %q; want %d, %q, %q", test.line, code, stdout, stderr, test.code, test.stdout, test.stderr)
		}
	}
}

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"t":                         "topic\n",
		"topic ":                    "create\ntrim\n",
		"topic create a --d":        "--dry-run\n",
		"topic create --b":          "--brokers\n",
		"topic create --brokers ":   "",
		"topic create --brokers x ": "on-x\n",
		"topic create -- a ":        "on-home\n",
		"fail -- ":                  "",
	} {
		code, stdout, stderr := runApp(append([]string{completeWord}, strings.Split(line, " ")...)...)
		if code != 0 || stdout != want || stderr != "" {
			t.Errorf("completing %q: exit %d, stdout %q, stderr %q; want %q", line, code, stdout, stderr, want)
		}
	}
}

func TestBashScriptOffersWhatTheProgramPrints(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("this needs bash")
	}
	_, script, _ := runApp("completion", "bash")
	out, err := exec.CommandContext(t.Context(), "bash", "-c", script+`
		app() { [[ "$*" == "__complete topic c" ]] && printf '%s\n' create 'c $(id)' trim; }
		COMP_WORDS=(app topic c later) COMP_CWORD=2
		_app
		printf '%s|' "${COMPREPLY[@]}"`).CombinedOutput()
	if want := `create|c\ \$\(id\)|`; err != nil || string(out) != want {
		t.Errorf("bash offers %q (%v), want %q", out, err, want)
	}
}

func FuzzCommandLine(f *testing.F) {
	f.Add("topic create a --partitions=3 -- -x")
	f.Add("--brokers x help topic -h --=")
	f.Fuzz(func(t *testing.T, line string) {
		if strings.Contains(line, "signal") {
			return
		}
		code, _, stderr := runApp(strings.Split(line, " ")...)
		if code < 0 || code > exitUsage || code == exitUsage && stderr == "" || strings.Contains(stderr, "\x1b") {
			t.Errorf("exit %d, stderr %q", code, stderr)
		}
	})
}

func TestPrintable(t *testing.T) {
	for text, want := range map[string]string{
		`café 日本 \ '`:        `café 日本 \ '`,
		"a\nb\t\x1b[0m\x7f":  `a\nb\t\x1b[0m\x7f`,
		"\u009b\u202e\u2028": `\u009b\u202e\u2028`,
		"\xff\ufffd":         `\xff` + "\ufffd",
	} {
		if got := Printable(text); got != want {
			t.Errorf("Printable(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestSecondSignalEndsAHungProgram(t *testing.T) {
	if os.Getenv("CMDLINE_HANG") != "" {
		hang := &cli.Command{Name: "hang", Action: func(c *cli.Context) error {
			for ; ; time.Sleep(echoWindow / 4) {
				_ = syscall.Kill(os.Getpid(), syscall.SIGINT)
				<-c.Done()
			}
		}}
		os.Exit(Main(&cli.App{Name: "app", Commands: []*cli.Command{hang}}, []string{"app", "hang"}))
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name(), "-test.timeout", "1m")
	cmd.Env = append(os.Environ(), "CMDLINE_HANG=1")
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != exitFailure || string(out) != "app: stopped at once by a second signal\n" {
		t.Errorf("%v: %s", cmd.ProcessState, out)
	}
}
