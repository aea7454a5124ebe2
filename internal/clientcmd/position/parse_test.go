package position

import (
	"testing"
	"time"
)

var now = time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("east", 2*60*60))

func TestParse(t *testing.T) {
	utc := func(day, hour, minute int) Position {
		return Position{Kind: AtTime, Time: time.Date(2026, 3, day, hour, minute, 0, 0, time.UTC)}
	}
	for text, want := range map[string]Position{
		"beginning":                 {Kind: Beginning},
		"Earliest":                  {Kind: Beginning},
		"latest":                    {Kind: Latest},
		"0":                         {Kind: AtOffset},
		"010":                       {Kind: AtOffset, Offset: 10},
		"2026-03-09T08:30:00Z":      utc(9, 8, 30),
		"2026-03-09T08:30:00-01:00": utc(9, 9, 30),
		"2026-03-09 08:30":          utc(9, 6, 30),
		"2026-03-09":                utc(8, 22, 0),
		"90m":                       utc(10, 8, 30),
		"-1d":                       utc(9, 10, 0),
		"2h ago":                    utc(10, 8, 0),
		"@1500":                     {Kind: AtTime, Time: time.UnixMilli(1500)},
		"@-2":                       {Kind: AtTime, Time: time.UnixMilli(0)},
	} {
		got, err := Parse(text, now)
		if err != nil || got.Kind != want.Kind || got.Offset != want.Offset || !got.Time.Equal(want.Time) {
			t.Errorf("%q gave %+v, %v; want %+v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1", "soon", "01/02/2026", "2026-13-01", "1.5", "@", "99999999999999999999"} {
		if got, err := Parse(text, now); err == nil {
			t.Errorf("%q gave %+v, want an error", text, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"latest", "12", "2026-03-09 08:30:01.5", "-2h", "@1", "0001-01-01"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// A negative number would reach ListOffsets as "earliest" or "latest".
		if p, err := Parse(text, now); err == nil && (p.Offset < 0 || p.Kind == AtTime && p.Time.UnixMilli() < 0) {
			t.Fatalf("%q gave %+v", text, p)
		}
	})
}
