package access

import (
	"regexp"
	"strconv"

	"highwater/internal/shell"
)

// Remedy returns the command with which an administrator allows what was denied.
func (e *DeniedError) Remedy() string {
	words := []string{"highwater", "acl", "add", "--user", e.Principal.Name, "--operation", e.Operation.String(), "--" + e.Resource.Type.String()}
	if e.Resource.Type != ClusterType {
		words = append(words, e.Resource.Name)
	}
	return shell.Line(words...)
}

var denialText = regexp.MustCompile(`lacks the permission ([a-z-]+) on (?:the (cluster)|([a-z-]+) ("(?:[^"\\]|\\.)*"))`)

// ParseDenial finds the operation and resource of a DeniedError in a text, which is all that the
// protocol carries of one.
func ParseDenial(text string) (e DeniedError, ok bool) {
	m := denialText.FindStringSubmatch(text)
	if m == nil || e.Operation.UnmarshalText([]byte(m[1])) != nil {
		return e, false
	}
	if m[2] != "" {
		e.Resource = Cluster()
		return e, true
	}
	name, err := strconv.Unquote(m[4])
	e.Resource.Name = name
	return e, err == nil && e.Resource.Type.UnmarshalText([]byte(m[3])) == nil
}
