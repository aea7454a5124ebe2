package units

import (
	"fmt"
	"strings"
)

// Count words a quantity, as in "1 record" and "2 entries".
func Count[N ~int | ~int16 | ~int32 | ~int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	if stem, ok := strings.CutSuffix(noun, "y"); ok && strings.TrimRight(stem, "aeiou") == stem {
		noun = stem + "ie"
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
