package runbook

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// configFile is where the package installs a node's configuration.
const configFile = "/etc/highwater/node.conf"

// config holds the keys of a node's configuration file.
type config map[string]string

// configOf returns the configuration that equals the flags of a `highwater-node run`.
func configOf(args []string) config {
	c := config{}
	for i, arg := range args {
		name, isFlag := strings.CutPrefix(arg, "--")
		switch {
		case !isFlag:
		case i+1 == len(args) || strings.HasPrefix(args[i+1], "--"):
			c[name] = "true"
		case name == "set":
			c.set(args[i+1])
		default:
			c[name] = args[i+1]
		}
	}
	return c
}

// set takes lines of KEY=VALUE.
func (c config) set(lines string) {
	for line := range strings.Lines(lines) {
		key, value, _ := strings.Cut(line, "=")
		c[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
}

func (c config) text() string {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(c)) {
		fmt.Fprintf(&text, "%s = %s\n", key, c[key])
	}
	return text.String()
}
