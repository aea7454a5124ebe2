package cmdline

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/internal/suggest"
)

// line is a command line taken apart. The library stops reading flags at the first argument, and
// wants each after the command that defines it, so it is given the line put together again.
type line struct {
	path      []*cli.Command // from the program itself to the command that runs
	flags     []givenFlag
	arguments []string
	help      bool
}

type givenFlag struct {
	name, value string
	hasValue    bool
}

// parseLine returns as much of the line as it understood, even with an error.
func parseLine(app *cli.App, words []string) (*line, error) {
	l := &line{path: []*cli.Command{{Name: app.Name, Flags: app.Flags, Subcommands: app.Commands}}}
	var firstErr error
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		switch {
		case word == "--" && len(l.command().Subcommands) == 0:
			l.arguments = append(l.arguments, words...)
			words = nil
		case word == "--help" || word == "-h" || word == "help" && len(l.command().Subcommands) > 0:
			l.help = true
		case isFlag(word):
			var f givenFlag
			f.name, f.value, f.hasValue = strings.Cut(strings.TrimLeft(word, "-"), "=")
			if !f.hasValue && l.takesValue(f.name) {
				if len(words) == 0 {
					return l, Usagef("%s needs a value", dashed(f.name))
				}
				f.value, f.hasValue, words = words[0], true, words[1:]
			}
			l.flags = append(l.flags, f)
		case len(l.command().Subcommands) == 0:
			l.arguments = append(l.arguments, word)
		case l.command().Command(word) != nil:
			l.path = append(l.path, l.command().Command(word))
		case firstErr == nil:
			// The word may be the value of a mistyped flag, which is then the better thing to report.
			if firstErr = l.unknownFlag(l.reachableFlags()); firstErr == nil {
				firstErr = Usagef("unknown command %q%s", word, didYouMean(word, commandNames(l.command()), ""))
			}
		}
	}
	return l, firstErr
}

// isFlag leaves "-" and negative numbers to be arguments.
func isFlag(word string) bool {
	name := strings.TrimLeft(word, "-")
	return name != word && name != "" && (name[0] < '0' || name[0] > '9')
}

func (l *line) command() *cli.Command { return l.path[len(l.path)-1] }

func (l *line) name() string {
	names := make([]string, len(l.path))
	for i, c := range l.path {
		names[i] = c.Name
	}
	return strings.Join(names, " ")
}

// pathFlags returns the flags that the command accepts, its own first.
func (l *line) pathFlags() []cli.Flag {
	var flags []cli.Flag
	for _, c := range slices.Backward(l.path) {
		flags = append(flags, c.Flags...)
	}
	return flags
}

// reachableFlags adds the flags of the commands that the rest of the line may still name.
func (l *line) reachableFlags() []cli.Flag {
	flags := l.pathFlags()
	for _, c := range descendants(l.command().Subcommands) {
		flags = append(flags, c.Flags...)
	}
	return flags
}

func (l *line) takesValue(name string) bool {
	f, ok := findFlag(l.reachableFlags(), name).(cli.DocGenerationFlag)
	return ok && f.TakesValue()
}

func (l *line) unknownFlag(known []cli.Flag) error {
	for _, f := range l.flags {
		if findFlag(known, f.name) == nil {
			return Usagef("unknown flag %s%s", dashed(f.name), didYouMean(f.name, flagNames(known), "--"))
		}
	}
	return nil
}

func (l *line) gives(f cli.Flag) bool {
	return slices.ContainsFunc(l.flags, func(given givenFlag) bool { return slices.Contains(f.Names(), given.name) })
}

func (l *line) missingFlag() error {
	for _, f := range l.pathFlags() {
		if required, ok := f.(cli.RequiredFlag); ok && required.IsRequired() && !l.gives(f) && !inEnvironment(f) {
			return Usagef("%s is required", dashed(f.Names()[0]))
		}
	}
	return nil
}

func (l *line) run(ctx context.Context, app *cli.App) error {
	if l.help {
		return app.RunContext(ctx, l.helpWords())
	}
	if err := l.unknownFlag(l.pathFlags()); err != nil {
		return err
	}
	if !l.gives(cli.VersionFlag) {
		if c := l.command(); len(c.Subcommands) > 0 && c.Action == nil {
			return Usagef("name a command: %s", strings.Join(commandNames(c), ", "))
		}
		if err := l.missingFlag(); err != nil {
			return err
		}
	}
	return app.RunContext(ctx, slices.Concat(l.commandWords(), []string{"--"}, l.arguments))
}

// commandWords returns each command followed by its flags. Of two commands that define a flag,
// the inner one gets it.
func (l *line) commandWords() []string {
	var words []string
	for i, c := range l.path {
		words = append(words, c.Name)
		for _, given := range l.flags {
			defines := func(c *cli.Command) bool { return findFlag(c.Flags, given.name) != nil }
			if !defines(c) || slices.ContainsFunc(l.path[i+1:], defines) {
				continue
			}
			// The library refuses a flag that is given under two of its names.
			word := "--" + findFlag(c.Flags, given.name).Names()[0]
			if given.hasValue {
				word += "=" + given.value
			}
			words = append(words, word)
		}
	}
	return words
}

// helpWords asks in the way that makes the library pick the fitting template: a group of commands
// about itself, and any other command's parent about it.
func (l *line) helpWords() []string {
	words := strings.Fields(l.name())
	if len(l.command().Subcommands) > 0 {
		return append(words, "--help")
	}
	return slices.Insert(words, len(words)-1, "--help")
}

func findFlag(flags []cli.Flag, name string) cli.Flag {
	for _, f := range flags {
		if slices.Contains(f.Names(), name) {
			return f
		}
	}
	return nil
}

func inEnvironment(f cli.Flag) bool {
	documented, ok := f.(cli.DocGenerationFlag)
	return ok && slices.ContainsFunc(documented.GetEnvVars(), func(name string) bool { return os.Getenv(name) != "" })
}

func flagNames(flags []cli.Flag) []string {
	var names []string
	for _, f := range flags {
		if v, ok := f.(cli.VisibleFlag); ok && v.IsVisible() && !slices.Contains(names, f.Names()[0]) {
			names = append(names, f.Names()[0])
		}
	}
	return names
}

func commandNames(parent *cli.Command) []string {
	var names []string
	for _, c := range parent.VisibleCommands() {
		names = append(names, c.Name)
	}
	return names
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

func didYouMean(word string, candidates []string, prefix string) string {
	if nearest, ok := suggest.Nearest(word, candidates); ok {
		return "; did you mean " + prefix + nearest + "?"
	}
	return ""
}
