package clientcmd

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/clientcmd/position"
	"highwater/internal/cmdline"
	"highwater/internal/suggest"
	"highwater/internal/units"
)

// examples lays command lines out for --help.
func examples(lines ...string) string {
	title := "Examples:"
	if len(lines) == 1 {
		title = "Example:"
	}
	return title + "\n  " + strings.Join(lines, "\n  ")
}

// arguments returns the command's arguments, of which there must be one for each name.
func arguments(c *cli.Context, names ...string) ([]string, error) {
	given := c.Args().Slice()
	switch {
	case len(given) < len(names):
		return nil, cmdline.Usagef("name the %s", names[len(given)])
	case len(given) > len(names):
		return nil, cmdline.Usagef("unexpected argument %q", given[len(names)])
	}
	for i, text := range given {
		if err := checkName("the name of the "+names[i], text); err != nil {
			return nil, err
		}
	}
	return given, nil
}

// checkName refuses what the protocol cannot carry. The cluster has further rules, and words them.
func checkName(what, name string) error {
	switch {
	case name == "":
		return cmdline.Usagef("%s is empty", what)
	case len(name) > math.MaxInt16:
		return cmdline.Usagef("%s is too long, at %d bytes", what, len(name))
	}
	return nil
}

// argument returns the command's only argument.
func argument(c *cli.Context, name string) (string, error) {
	given, err := arguments(c, name)
	if err != nil {
		return "", err
	}
	return given[0], nil
}

// choice returns the value of a flag that takes one of a few words.
func choice(c *cli.Context, flag string, words ...string) (string, error) {
	word := strings.ToLower(c.String(flag))
	if slices.Contains(words, word) {
		return word, nil
	}
	last := len(words) - 1
	allowed := strings.Join(words[:last], ", ") + " or " + words[last]
	if nearest, ok := suggest.Nearest(word, words); ok {
		return "", cmdline.Usagef("--%s takes %s, not %q; did you mean %s?", flag, allowed, c.String(flag), nearest)
	}
	return "", cmdline.Usagef("--%s takes %s, not %q", flag, allowed, c.String(flag))
}

// number returns the value of a flag that takes a whole number, or absent if it is not given. It is
// always decimal: the library would read 010 as 8.
func number(c *cli.Context, flag string, least, most, absent int64) (int64, error) {
	if !c.IsSet(flag) {
		return absent, nil
	}
	return parseNumber(flag, c.String(flag), least, most)
}

func parseNumber(flag, text string, least, most int64) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	switch {
	case err == nil && n >= least && n <= most:
		return n, nil
	case most == math.MaxInt64:
		return 0, cmdline.Usagef("--%s takes a whole number of at least %d, not %q", flag, least, text)
	}
	return 0, cmdline.Usagef("--%s takes a whole number from %d to %d, not %q", flag, least, most, text)
}

func duration(c *cli.Context, flag string, least time.Duration) (time.Duration, error) {
	return parseDuration(flag, c.String(flag), least)
}

func parseDuration(flag, text string, least time.Duration) (time.Duration, error) {
	d, err := units.ParseDuration(text)
	if err != nil {
		return 0, cmdline.Usagef("--%s: %w", flag, err)
	}
	if d < least {
		return 0, cmdline.Usagef("--%s must be at least %s", flag, units.FormatDuration(least))
	}
	return d, nil
}

func place(c *cli.Context, flag string) (position.Position, error) {
	p, err := position.Parse(c.String(flag), time.Now())
	if err != nil {
		return p, cmdline.Usagef("--%s: %w", flag, err)
	}
	return p, nil
}

type pair struct{ key, value string }

// pairs returns the values of a repeatable KEY=VALUE flag, in order.
func pairs(c *cli.Context, flag string) ([]pair, error) {
	var all []pair
	for _, text := range c.StringSlice(flag) {
		key, value, found := strings.Cut(text, "=")
		if !found || key == "" {
			return nil, cmdline.Usagef("--%s takes KEY=VALUE, not %q", flag, text)
		}
		all = append(all, pair{key, value})
	}
	return all, nil
}

// keySeparator returns --key-separator, or "" if it is not given. A tab is hard to type, so \t is one.
func keySeparator(c *cli.Context) (string, error) {
	separator := strings.ReplaceAll(c.String("key-separator"), `\t`, "\t")
	if c.IsSet("key-separator") && separator == "" {
		return "", cmdline.Usagef("--key-separator is empty")
	}
	return separator, nil
}

// exclude refuses flag together with any of the others.
func exclude(c *cli.Context, flag string, others ...string) error {
	for _, other := range others {
		if c.IsSet(flag) && c.IsSet(other) {
			return cmdline.Usagef("--%s and --%s cannot be used together", flag, other)
		}
	}
	return nil
}

func formatFlag() cli.Flag {
	return &cli.StringFlag{Name: "format", Value: "text", Usage: "print as `FORMAT`: text or json"}
}

// wantsJSON reads --format.
func wantsJSON(c *cli.Context) (bool, error) {
	format, err := choice(c, "format", "text", "json")
	return format == "json", err
}

// repeatable is a flag that may be given many times. The library's help would print its names twice.
type repeatable struct{ cli.StringSliceFlag }

func repeatableFlag(name, usage string, aliases ...string) cli.Flag {
	return &repeatable{cli.StringSliceFlag{Name: name, Aliases: aliases, Usage: usage + " (repeatable)", KeepSpace: true}}
}

func (*repeatable) IsSliceFlag() bool { return false }

func (f *repeatable) String() string { return cli.FlagStringer(f) }

func switchFlag(name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Aliases: aliases, Usage: usage, DisableDefaultText: true}
}
