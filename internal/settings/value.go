package settings

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"highwater/internal/units"
)

// value ties one field to its text form.
type value struct {
	kind    Kind
	allowed string            // completes "it takes ..."
	set     func(string) bool // leaves the field alone if the text is not allowed
	get     func() string     // Kafka's plain form
}

// forever bounds durations well below where time.Duration, or a time plus one, overflows.
const forever = 36500 * units.Day

// number is a whole number from low to high, which parse reads.
func number(kind Kind, allowed string, low, high int64, parse func(string) (int64, error), load func() int64, store func(int64)) value {
	return value{
		kind:    kind,
		allowed: allowed,
		get:     func() string { return strconv.FormatInt(load(), 10) },
		set: func(text string) bool {
			n, err := parse(text)
			if err != nil || n < low || n > high {
				return false
			}
			store(n)
			return true
		},
	}
}

func parseInt(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) }

// widthOf returns the kind that holds every value up to high, so that clients can parse them all.
func widthOf(high int64) Kind {
	if high > math.MaxInt32 {
		return KindLong
	}
	return KindInt
}

func count(field *int, low, high int64) value {
	return number(KindInt, fmt.Sprintf("%d to %d", low, high), low, high, parseInt,
		func() int64 { return int64(*field) },
		func(n int64) { *field = int(n) })
}

func size(field *int64, low, high int64) value {
	allowed := units.FormatSize(low) + " to " + units.FormatSize(high)
	return number(widthOf(high), allowed, low, high, units.ParseSize,
		func() int64 { return *field },
		func(n int64) { *field = n })
}

// duration is a whole count of unit, which is what a bare number means and what the key ends in.
func duration(field *time.Duration, unit, low, high time.Duration) value {
	parse := func(text string) (int64, error) {
		if n, err := parseInt(text); err == nil {
			return n, nil
		}
		d, err := units.ParseDuration(text)
		if err == nil && d%unit != 0 {
			err = strconv.ErrRange
		}
		return int64(d / unit), err
	}
	allowed := units.FormatDuration(low) + " to " + units.FormatDuration(high)
	if unit > time.Millisecond {
		allowed += ", in steps of " + units.FormatDuration(unit)
	}
	return number(widthOf(int64(high/unit)), allowed, int64(low/unit), int64(high/unit), parse,
		func() int64 { return int64(*field / unit) },
		func(n int64) { *field = time.Duration(n) * unit })
}

func millis(field *time.Duration, low, high time.Duration) value {
	return duration(field, time.Millisecond, low, high)
}

func boolean(field *bool) value {
	v := either(field, "false", "true")
	v.kind = KindBool
	return v
}

// either is a choice between two words.
func either(field *bool, no, yes string) value {
	return value{
		kind:    KindString,
		allowed: no + " or " + yes,
		set: func(text string) bool {
			if !strings.EqualFold(text, no) && !strings.EqualFold(text, yes) {
				return false
			}
			*field = strings.EqualFold(text, yes)
			return true
		},
		get: func() string {
			if *field {
				return yes
			}
			return no
		},
	}
}

// only is a setting of Kafka's of which one value is supported. Tools may read it and write it back.
func only(kind Kind, supported string) value {
	return value{
		kind:    kind,
		allowed: "only " + supported,
		set:     func(text string) bool { return text == supported },
		get:     func() string { return supported },
	}
}
