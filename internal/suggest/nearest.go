package suggest

import (
	"strings"

	"github.com/xrash/smetrics"
)

// maxWordBytes bounds the work that a word from the network can cause. No name is longer.
const maxWordBytes = 256

// Nearest returns the candidate most like word, and false if none is close enough to be worth
// offering. Close means a few slips of the finger, or that one name holds the other, as
// log.segment.bytes holds segment.bytes. Case is ignored, and the first of equals wins.
func Nearest(word string, candidates []string) (string, bool) {
	if word == "" || len(word) > maxWordBytes {
		return "", false
	}
	word = strings.ToLower(word)
	nearest, least := "", -1
	for _, candidate := range candidates {
		name := strings.ToLower(candidate)
		distance := smetrics.WagnerFischer(word, name, 1, 1, 1)
		if swapped(word, name) {
			distance = 1
		}
		slip := distance <= max(1, len(word)/3) && distance < len(word)
		if (slip || holds(name, word) || holds(word, name)) && (least < 0 || distance < least) {
			nearest, least = candidate, distance
		}
	}
	return nearest, least >= 0
}

// swapped reports whether two neighbours changed places, which edit distance counts as two slips.
func swapped(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) - 1 {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}

func holds(whole, part string) bool { return len(part) >= 3 && strings.Contains(whole, part) }
