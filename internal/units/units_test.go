package units

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "1024": 1024, "7B": 7, "64MiB": 64 << 20, "64 mib": 64 << 20, "64m": 64 << 20, "1GB": 1e9,
		"1.5KiB": 1536, "0.1kB": 100, "1.1KiB": 1126, "9223372036854775807": math.MaxInt64,
	} {
		if got, err := ParseSize(text); err != nil || got != want {
			t.Errorf("ParseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "not a size", "-1": "not a size", "MiB": "not a size", "1e6": "not a size", "1,000": "not a size",
		"5s": "no unit of size", "9223372036854775808": "too large", "8388608TiB": "too large",
	} {
		if got, err := ParseSize(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseSize(%q) = %d, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestFormatSize(t *testing.T) {
	for size, want := range map[int64]string{
		0: "0B", 1023: "1023B", 1024: "1KiB", 1536: "1.5KiB", MiB - 1: "1MiB", 64 * MiB: "64MiB", -2 * GiB: "-2GiB", 2048 * TiB: "2048TiB",
	} {
		if got := FormatSize(size); got != want {
			t.Errorf("FormatSize(%d) = %s, want %s", size, got, want)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "250ms": 250 * time.Millisecond, "1h30m": 90 * time.Minute, "7d": 168 * time.Hour,
		"1w": 168 * time.Hour, "1.5d": 36 * time.Hour, "3µs": 3 * time.Microsecond,
	} {
		if got, err := ParseDuration(text); err != nil || got != want {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "not a duration", "-1s": "not a duration", "soon": "not a duration",
		"30": "no unit of time", "1h30": "no unit of time", "1M": "no unit of time", "100000d100000d": "too long",
	} {
		if got, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseDuration(%q) = %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"1.5GiB", "1w2d3h4m5s6ms7us8ns", "0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if size, _ := ParseSize(text); size < 0 {
			t.Errorf("ParseSize(%q) = %d", text, size)
		}
		d, _ := ParseDuration(text)
		if again, err := ParseDuration(FormatDuration(d)); err != nil || again != d {
			t.Errorf("%q is %v, which prints as %s, which is %v, %v", text, d, FormatDuration(d), again, err)
		}
	})
}

func TestCount(t *testing.T) {
	for want, got := range map[string]string{
		"0 records": Count(0, "record"), "1 entry": Count(1, "entry"), "2 entries": Count(2, "entry"), "3 keys": Count(3, "key"),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
