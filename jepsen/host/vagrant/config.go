package vagrant

import (
	"maps"
	"slices"
	"strings"
)

// nodeConfig is a node's configuration file, by key.
type nodeConfig map[string]string

// with returns a copy with the KEY=VALUE lines set. It skips comments and other lines.
func (c nodeConfig) with(lines []string) nodeConfig {
	merged := nodeConfig{}
	maps.Copy(merged, c)
	for _, line := range lines {
		key, value, ok := strings.Cut(line, "=")
		if key = strings.TrimSpace(key); ok && !strings.HasPrefix(key, "#") {
			merged[key] = strings.TrimSpace(value)
		}
	}
	return merged
}

func (c nodeConfig) String() string {
	var file strings.Builder
	for _, key := range slices.Sorted(maps.Keys(c)) {
		file.WriteString(key + " = " + c[key] + "\n")
	}
	return file.String()
}
