package reference

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const aboutConfig = "Each line is KEY=VALUE, where the key is a setting, or a flag of `highwater-node run` without its dashes.\n" +
	"A comment takes a whole line, values are not quoted, and a key appears once.\n" +
	"Flags and variables override the file. The node reads it when it starts."

// fileFlags returns the flags of `run` that the configuration file can give.
func (p Program) fileFlags() []flag {
	run := slices.IndexFunc(p.commands, func(c command) bool { return c.name == p.Name+" run" })
	return slices.DeleteFunc(slices.Clone(p.commands[run].flags), func(f flag) bool {
		return f.names[0] == "config" || f.names[0] == "set"
	})
}

// fileValue is what stands for a flag's value in the file, where a switch needs one too.
func (f flag) fileValue() string { return cmp.Or(f.placeholder, "true") }

// ConfigFile returns a node's configuration file, with every key explained, and only data-dir set.
func ConfigFile(dataDir string) (string, error) {
	node := Node()
	settings, err := node.output("settings")
	if err != nil {
		return "", err
	}
	var file strings.Builder
	file.WriteString("# The configuration of a Highwater node; see " + configPage + "(5).\n#\n")
	for line := range strings.SplitSeq(aboutConfig, "\n") {
		file.WriteString("# " + line + "\n")
	}
	file.WriteString(`#
# As it stands, this is a cluster of one that serves this machine only. For a node of a larger
# cluster, set id, the addresses, peers or join, and TLS before its first start.

## Identity, addresses and security

`)
	for _, f := range node.fileFlags() {
		line := "#" + f.names[0] + "=" + cmp.Or(f.initial, f.fileValue())
		if f.names[0] == "data-dir" {
			line = "data-dir=" + dataDir
		}
		fmt.Fprintf(&file, "# %s\n%s\n\n", sentence(f.meaning), line)
	}
	file.WriteString("## Settings, with their defaults\n\n" + strings.TrimSpace(settings) + "\n")
	return file.String(), nil
}
