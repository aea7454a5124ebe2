package settings

import "strings"

const userPrefix = "User:"

// SuperUserNames returns the names in super.users, without their prefix.
func (n Node) SuperUserNames() []string {
	names, _ := parsePrincipals(n.SuperUsers)
	return names
}

// principals is Kafka's list of users. It has semicolons, since a name may hold a comma.
func principals(field *string) value {
	return value{
		kind:    KindString,
		allowed: "User:NAME, or several with semicolons between them",
		set: func(text string) bool {
			_, ok := parsePrincipals(text)
			if ok {
				*field = text
			}
			return ok
		},
		get: func() string { return *field },
	}
}

func parsePrincipals(list string) (names []string, ok bool) {
	for item := range strings.SplitSeq(list, ";") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		// A second prefix means a list with commas, which would silently name nobody.
		name, isUser := strings.CutPrefix(item, userPrefix)
		if !isUser || name == "" || name == "*" || strings.Contains(name, userPrefix) {
			return nil, false
		}
		names = append(names, name)
	}
	return names, true
}
