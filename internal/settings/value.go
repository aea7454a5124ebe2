package settings

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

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

// number is a field from low to high, whose plain form counts it in whole units, rounded up.
// parse reads any other form, and show writes the bounds.
func number[N ~int | ~int64](field *N, unit, low, high N, parse func(string) (N, error), show func(N) string) value {
	kind := KindInt
	if high/unit > math.MaxInt32 {
		kind = KindLong
	}
	return value{
		kind:    kind,
		allowed: show(low) + " to " + show(high),
		get:     func() string { return strconv.FormatInt(int64((*field+unit-1)/unit), 10) },
		set: func(text string) bool {
			n, err := parse(text)
			if plain, plainErr := strconv.ParseUint(text, 10, 63); plainErr == nil && plain <= uint64(high/unit) {
				n, err = N(plain)*unit, nil
			}
			if err != nil || n < low || n > high {
				return false
			}
			*field = n
			return true
		},
	}
}

func count(field *int, low, high int) value {
	return number(field, 1, low, high, strconv.Atoi, strconv.Itoa)
}

func size(field *int64, low, high int64) value {
	return number(field, 1, low, high, units.ParseSize, func(n int64) string {
		if n%units.KiB != 0 {
			return strconv.FormatInt(n, 10)
		}
		return units.FormatSize(n)
	})
}

// duration is a time whose key ends in unit, which is also what a bare number counts.
func duration(field *time.Duration, unit, low, high time.Duration) value {
	return number(field, unit, low, high, units.ParseDuration, units.FormatDuration)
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

// Unlimited is the value of a size or a duration that is set to -1.
const Unlimited = -1

// orUnlimited lets a number also be -1.
func orUnlimited[N ~int64](field *N, v value) value {
	const text = "-1"
	return value{
		kind:    KindLong,
		allowed: v.allowed + ", or -1 for no limit",
		set: func(given string) bool {
			if given == text {
				*field = Unlimited
			}
			return given == text || v.set(given)
		},
		get: func() string {
			if *field == Unlimited {
				return text
			}
			return v.get()
		},
	}
}

func fraction(field *float64) value {
	return value{
		kind:    KindDouble,
		allowed: "0 to 1",
		set: func(text string) bool {
			f, err := strconv.ParseFloat(text, 64)
			ok := err == nil && f >= 0 && f <= 1
			if ok {
				*field = math.Abs(f) // not -0
			}
			return ok
		},
		get: func() string { return strconv.FormatFloat(*field, 'f', -1, 64) },
	}
}

// items returns the distinct items of a list with commas, in order.
func items(list string) []string {
	var all []string
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			all = append(all, item)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// oneOrBoth is a list of two words, given in order, with a field for each.
func oneOrBoth(first string, hasFirst *bool, second string, hasSecond *bool) value {
	both := first + "," + second
	return value{
		kind:    KindList,
		allowed: first + ", " + second + " or " + both,
		set: func(text string) bool {
			list := strings.Join(items(text), ",")
			ok := list == first || list == second || list == both
			if ok {
				*hasFirst, *hasSecond = list != second, list != first
			}
			return ok
		},
		get: func() string {
			switch {
			case !*hasSecond:
				return first
			case !*hasFirst:
				return second
			}
			return both
		},
	}
}

// names is a list of any names that hold no comma.
func names(field *string) value {
	const most = 8 * units.KiB
	return value{
		kind:    KindList,
		allowed: "names with commas between them, up to " + units.FormatSize(most) + " in all",
		set: func(text string) bool {
			ok := int64(len(text)) <= most && utf8.ValidString(text)
			if ok {
				*field = strings.Join(items(text), ",")
			}
			return ok
		},
		get: func() string { return *field },
	}
}
