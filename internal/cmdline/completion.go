package cmdline

import (
	"context"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

// completeWord, as the first argument, asks for the ways to finish the last one. The library's own
// protocol appends a flag instead, and so runs the command for real if the line holds "--".
const completeWord = "__complete"

// Each script offers file names when the program offers nothing.
var completionScripts = map[string]string{
	"bash": `_FUNCTION() {
  local word
  COMPREPLY=()
  while IFS= read -r word; do
    [[ $word == "${COMP_WORDS[COMP_CWORD]}"* ]] && COMPREPLY+=("$(printf %q "$word")")
  done < <("${COMP_WORDS[0]}" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _FUNCTION PROGRAM
`,
	"zsh": `#compdef PROGRAM
_PROGRAM() {
  local -a found
  found=(${(f)"$(${words[1]} __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
# Loaded from fpath, this file is itself the first call.
if [[ $funcstack[1] == _PROGRAM ]]; then _PROGRAM "$@"; else compdef _PROGRAM PROGRAM; fi
`,
	"fish": `function _FUNCTION
  set -l words (commandline -opc)
  set -l partial (commandline -ct)
  $words[1] __complete $words[2..-1] "$partial" 2>/dev/null
end
complete -c PROGRAM -a '(_FUNCTION)'
`,
}

func completionCommand(program string) *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Usage:       "Print the script that completes commands and flags in a shell",
		ArgsUsage:   "bash|zsh|fish",
		Description: "Load it from the shell's start-up file: source <(" + program + " completion bash)",
		Action: func(c *cli.Context) error {
			script, ok := completionScripts[c.Args().First()]
			if !ok || c.NArg() != 1 {
				return Usagef("name one shell: bash, zsh or fish")
			}
			names := strings.NewReplacer("PROGRAM", program, "FUNCTION", strings.ReplaceAll(program, "-", "_"))
			_, err := names.WriteString(c.App.Writer, script)
			return err
		},
	}
}

// complete prints the flags or commands that the last word may become. For a command's arguments
// it asks the command's BashComplete.
func complete(ctx context.Context, app *cli.App, words []string) {
	if len(words) == 0 {
		return
	}
	partial := words[len(words)-1]
	l, err := parseLine(app, words[:len(words)-1])
	if err != nil {
		return
	}
	candidates := commandNames(l.command())
	switch {
	case strings.HasPrefix(partial, "-"):
		candidates = nil
		for _, name := range flagNames(l.pathFlags()) {
			candidates = append(candidates, dashed(name))
		}
	case len(l.path) > 1 && l.command().BashComplete != nil:
		app.EnableBashCompletion = true
		_ = app.RunContext(ctx, append(l.commandWords(), "--generate-bash-completion")) // a shell has no use for errors
	}
	for _, candidate := range candidates {
		if strings.HasPrefix(candidate, partial) {
			fmt.Fprintln(app.Writer, candidate)
		}
	}
}
