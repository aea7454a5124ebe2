package node

import (
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func FuzzHostNames(f *testing.F) {
	for _, address := range []string{"localhost", "Node.Example.:80", "node.example.other.example", "127.0.0.1:9292", "127.0.0.1.example", "[::1]:80", "[::1]", "*", ""} {
		f.Add(address)
	}
	names := hostNames{"localhost", "node.example"}
	// What a browser can send: a name or an IPv4 address, or an IPv6 address in brackets, and perhaps a port.
	header := regexp.MustCompile(`^(?:([\w.*-]*)|\[([[:xdigit:].:]*:[[:xdigit:].:]*)\])(?::\d*)?$`)
	f.Fuzz(func(t *testing.T, address string) {
		if !(hostNames{"*"}).allow(address) {
			t.Errorf("* does not allow %q", address)
		}
		allowed := names.allow(address)
		if parts := header.FindStringSubmatch(address); parts != nil {
			host := strings.ToLower(strings.TrimSuffix(parts[1]+parts[2], "."))
			if want := slices.Contains(names, host) || net.ParseIP(host) != nil; allowed != want {
				t.Errorf("%q is allowed: %v, want %v", address, allowed, want)
			}
		} else if allowed && !strings.ContainsAny(address, "[:") {
			t.Errorf("%q is allowed, but is neither an address nor one of the names", address)
		}
	})
}
