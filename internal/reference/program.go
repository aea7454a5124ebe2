package reference

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/internal/clientcmd"
	"highwater/internal/cmdline"
	"highwater/internal/nodecmd"
)

// Program describes one of the two programs.
type Program struct {
	Name string

	app      func() *cli.App
	summary  string
	about    []passage
	commands []command   // each before those under it
	shared   []flagGroup // what many commands take, and so is listed once
}

type command struct {
	name, synopsis, summary string // the name and the synopsis start with the program's
	depth                   int    // 0 directly under the program
	about                   []passage
	flags                   []flag
	shared                  []string // the titles of the program's groups that it takes too
}

// passage is a paragraph of a description, or the lines of an example.
type passage struct {
	text      string
	isExample bool
}

type flagGroup struct {
	title string
	flags []flag
}

type flag struct {
	names                []string // without dashes, the long one first
	placeholder, meaning string
	initial, variable    string
	initialIsProse       bool
}

// Client describes highwater.
func Client() Program { return describe(clientcmd.App) }

// Node describes highwater-node.
func Node() Program { return describe(nodecmd.App) }

// Completion returns the program's completion script for bash, zsh or fish.
func (p Program) Completion(shell string) (string, error) { return p.output("completion", shell) }

func (p Program) output(args ...string) (string, error) {
	var stdout, stderr strings.Builder
	app := p.app()
	app.Writer, app.ErrWriter = &stdout, &stderr
	if code := cmdline.Main(app, append([]string{p.Name}, args...)); code != 0 {
		return "", fmt.Errorf("exit code %d: %s", code, strings.TrimSpace(stderr.String()))
	}
	return stdout.String(), nil
}

// sharedBy is how many commands must have the same category of flags for it to be listed once.
const sharedBy = 4

func describe(makeApp func() *cli.App) Program {
	app := makeApp()
	cmdline.Prepare(app)
	p := Program{Name: app.Name, app: makeApp, summary: app.Usage, about: passages(app.Description)}

	var groups [][]flagGroup // of each command
	uses := map[string]int{}
	var walk func(parent string, depth int, commands []*cli.Command)
	walk = func(parent string, depth int, commands []*cli.Command) {
		for _, c := range commands {
			name := parent + " " + c.Name
			p.commands = append(p.commands, command{
				name: name, synopsis: synopsis(name, c), summary: c.Usage, depth: depth, about: passages(c.Description),
			})
			own := flagGroups(c)
			groups = append(groups, own)
			for _, group := range own {
				uses[fmt.Sprint(group)]++
			}
			walk(name, depth+1, c.VisibleCommands())
		}
	}
	walk(app.Name, 0, app.VisibleCommands())

	listed := map[string]bool{}
	for i := range p.commands {
		c := &p.commands[i]
		for _, group := range groups[i] {
			key := fmt.Sprint(group)
			isTaken := slices.ContainsFunc(p.shared, func(g flagGroup) bool { return g.title == group.title })
			if group.title != "" && uses[key] >= sharedBy && !isTaken {
				p.shared, listed[key] = append(p.shared, group), true
			}
			if listed[key] {
				c.shared = append(c.shared, group.title)
			} else {
				c.flags = append(c.flags, group.flags...)
			}
		}
	}
	return p
}

func synopsis(name string, c *cli.Command) string {
	words := []string{name}
	switch {
	case len(c.Subcommands) > 0 && c.Action != nil:
		words = append(words, "[COMMAND]")
	case len(c.Subcommands) > 0:
		words = append(words, "COMMAND")
	}
	if c.ArgsUsage != "" {
		words = append(words, c.ArgsUsage)
	}
	return strings.Join(words, " ")
}

// passages splits a description as --help shows it, in which examples are indented.
func passages(description string) []passage {
	var all []passage
	continues := false
	for line := range strings.SplitSeq(description, "\n") {
		text, isExample := strings.CutPrefix(line, "  ")
		switch {
		case text == "":
		case continues && all[len(all)-1].isExample == isExample:
			all[len(all)-1].text += "\n" + text
		default:
			all = append(all, passage{text, isExample})
		}
		continues = text != ""
	}
	return all
}

// flagGroups sorts a command's flags by their category.
func flagGroups(c *cli.Command) []flagGroup {
	var groups []flagGroup
	for _, f := range c.VisibleFlags() {
		title := ""
		if categorized, ok := f.(cli.CategorizableFlag); ok && categorized.GetCategory() != "" {
			title = strings.TrimSuffix(categorized.GetCategory(), ":") + " flags"
		}
		i := slices.IndexFunc(groups, func(g flagGroup) bool { return g.title == title })
		if i < 0 {
			i, groups = len(groups), append(groups, flagGroup{title: title})
		}
		groups[i].flags = append(groups[i].flags, describeFlag(f.(cli.DocGenerationFlag)))
	}
	return groups
}

func describeFlag(f cli.DocGenerationFlag) flag {
	described := flag{
		names:    f.Names(),
		meaning:  strings.ReplaceAll(f.GetUsage(), "`", ""),
		variable: strings.Join(f.GetEnvVars(), ", "),
	}
	if required, ok := f.(cli.RequiredFlag); ok && required.IsRequired() {
		described.meaning += "; required"
	}
	if !f.TakesValue() {
		return described
	}
	described.placeholder = "VALUE"
	if parts := strings.Split(f.GetUsage(), "`"); len(parts) > 2 {
		described.placeholder = parts[1]
	}
	described.initial = f.GetDefaultText()
	if unquoted, err := strconv.Unquote(described.initial); err == nil {
		described.initial = unquoted
	}
	described.initialIsProse = described.initial != f.GetValue()
	return described
}

// spelling returns the flag as it is typed: "--file, -f PATH".
func (f flag) spelling() string {
	dashed := make([]string, len(f.names))
	for i, name := range f.names {
		dashed[i] = "--"[:min(2, len(name))] + name
	}
	return strings.TrimSpace(strings.Join(dashed, ", ") + " " + f.placeholder)
}

// sentence makes one of a phrase.
func sentence(phrase string) string {
	if phrase == "" {
		return ""
	}
	return strings.ToUpper(phrase[:1]) + strings.TrimSuffix(phrase[1:], ".") + "."
}

// What holds for both programs, and for all settings. Backquotes mark what is typed.
const (
	manners = "Flags may stand anywhere on the line, and a flag overrides its variable. Each command takes `--help` and `--version`.\n" +
		"The exit code is 0 for success, 1 for failure and 2 for wrong usage."
	aboutNodeSettings = "Give them to `highwater-node run` with `--set KEY=VALUE`, or in the file of `--config`.\n" +
		"A setting that Kafka also has keeps Kafka's name and meaning, but may have another default."
	aboutTopicSettings = "Set them with `highwater topic create --set` or `highwater topic alter`, or with any Kafka admin client.\n" +
		"Where a topic sets none, its node key applies, so give that the same value on every node."
	aboutSizes = "A size is a count of bytes, or has a unit: `KiB`, `MiB`, `GiB`, `TiB` (or `K`, `M`, `G`, `T`) for powers of 1024,\n" +
		"and `KB`, `MB`, `GB`, `TB` for powers of 1000."
	aboutDurations = "A duration is a count of the unit that its key ends in, or has units: `250ms`, `1h30m`, `7d`."
)
