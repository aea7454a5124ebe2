package units

import (
	"fmt"
	"math/big"
	"strings"
	"time"
)

// Day is 24 hours, whatever the calendar says.
const Day = 24 * time.Hour

var durationUnits = map[string]time.Duration{
	"w": 7 * Day, "d": Day, "h": time.Hour, "m": time.Minute, "s": time.Second,
	"ms": time.Millisecond, "us": time.Microsecond, "µs": time.Microsecond, "ns": time.Nanosecond,
}

// ParseDuration reads a duration that is not negative, such as 250ms, 1h30m or 7d.
// Only 0 may go without a unit.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if text == "0" {
		return 0, nil
	}
	total := new(big.Int)
	for rest := text; ; {
		match := quantity.FindStringSubmatch(rest)
		if match == nil {
			return 0, fmt.Errorf("%q is not a duration; write one like 250ms, 1h30m or 7d", text)
		}
		unit, ok := durationUnits[match[2]]
		if !ok {
			return 0, fmt.Errorf("%q has no unit of time; use ms, s, m, h, d or w", text)
		}
		if !total.Add(total, scale(match[1], int64(unit))).IsInt64() {
			return 0, fmt.Errorf("%q is too long a duration", text)
		}
		if rest = rest[len(match[0]):]; rest == "" {
			return time.Duration(total.Int64()), nil
		}
	}
}

// FormatDuration writes a duration exactly and briefly: 250ms, 1h30m, 7d.
func FormatDuration(d time.Duration) string {
	if d <= 0 {
		return d.String()
	}
	var text strings.Builder
	for _, name := range []string{"d", "h", "m", "s", "ms", "us", "ns"} {
		if unit := durationUnits[name]; d >= unit {
			fmt.Fprintf(&text, "%d%s", d/unit, name)
			d %= unit
		}
	}
	return text.String()
}
