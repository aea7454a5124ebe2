package runbook

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// command is one command of a page.
type command struct {
	line int
	text string // with continued lines joined
	keys string // the lines of the ini blocks since the command before
}

// parse returns the commands in a page's sh blocks, which may be indented under a list item.
func parse(page string) ([]command, error) {
	var commands []command
	var keys string
	var inBlock, inShell, inConfig, continued bool
	for i, line := range strings.Split(page, "\n") {
		line = strings.TrimSpace(line)
		if language, isFence := strings.CutPrefix(line, "```"); isFence {
			if continued {
				return nil, fmt.Errorf("line %d: the block ends within a command", i+1)
			}
			if language == "bash" || language == "shell" || language == "console" {
				return nil, fmt.Errorf("line %d: mark the block as sh, or its commands are not run", i+1)
			}
			inBlock = !inBlock
			inShell, inConfig = inBlock && language == "sh", inBlock && language == "ini"
			continue
		}
		if !inShell && !inConfig || !continued && (line == "" || line[0] == '#') {
			continue
		}
		if inConfig {
			keys += line + "\n"
			continue
		}
		if !continued {
			commands, keys = append(commands, command{line: i + 1, keys: keys}), ""
		}
		line, continued = strings.CutSuffix(line, `\`)
		commands[len(commands)-1].text += line
	}
	switch {
	case inBlock:
		return nil, errors.New("the last block is not closed")
	case len(commands) == 0:
		return nil, errors.New("there is no command in an sh block")
	}
	return commands, nil
}

// outside matches an address with a port, and a path from the root or the home directory.
var outside = regexp.MustCompile(`[\w.-]+:\d{4,5}\b|(?:^|[\s=,<>'"])~?/[^\s'"]*`)

// localize replaces the page's names with the test's. pairs holds each name and then its replacement.
func localize(text string, pairs []string) (string, error) {
	masks := []string{"/dev/null", "_"}
	for i := 0; i < len(pairs); i += 2 {
		masks = append(masks, pairs[i], "_")
	}
	if found := outside.FindString(strings.NewReplacer(masks...).Replace(text)); found != "" {
		return "", fmt.Errorf("%s lies outside the test; call On or Replace first", strings.TrimLeft(found, " \t=,<>'\""))
	}
	return strings.NewReplacer(pairs...).Replace(text), nil
}
