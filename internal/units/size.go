package units

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// Binary multiples of a byte.
const (
	KiB int64 = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

// A bare letter is binary, as for dd and the JVM.
var sizeUnits = map[string]int64{
	"": 1, "b": 1,
	"k": KiB, "kib": KiB, "kb": 1e3,
	"m": MiB, "mib": MiB, "mb": 1e6,
	"g": GiB, "gib": GiB, "gb": 1e9,
	"t": TiB, "tib": TiB, "tb": 1e12,
}

// quantity matches a number and its unit at the start of a text. The bounds keep arithmetic cheap.
var quantity = regexp.MustCompile(`^([0-9]{1,30}(?:\.[0-9]{1,30})?) ?([a-zA-Zµ]*)`)

// ParseSize reads a count of bytes, such as 1024, 64MiB, 1.5GiB or 1GB. Units ignore case.
// A fraction of a byte is dropped.
func ParseSize(text string) (int64, error) {
	text = strings.TrimSpace(text)
	match := quantity.FindStringSubmatch(text)
	if match == nil || match[0] != text {
		return 0, fmt.Errorf("%q is not a size; write one like 1024, 64MiB or 1GB", text)
	}
	unit, ok := sizeUnits[strings.ToLower(match[2])]
	if !ok {
		return 0, fmt.Errorf("%q has no unit of size; use B, KiB, MiB, GiB, TiB, KB, MB, GB or TB", text)
	}
	size := scale(match[1], unit)
	if !size.IsInt64() {
		return 0, fmt.Errorf("%q is too large a size", text)
	}
	return size.Int64(), nil
}

// scale multiplies a decimal that quantity matched, without the rounding of floating point.
func scale(decimal string, unit int64) *big.Int {
	whole, fraction, _ := strings.Cut(decimal, ".")
	n, _ := new(big.Int).SetString(whole+fraction, 10)
	divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(len(fraction))), nil)
	return n.Quo(n.Mul(n, big.NewInt(unit)), divisor)
}

// FormatSize writes a size for people, to one decimal: 512B, 1.5KiB, 64MiB.
func FormatSize(bytes int64) string {
	names := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	value := float64(bytes)
	// Comparing with 1024 would print a size just below it as 1024KiB.
	for len(names) > 1 && max(value, -value) >= 1023.95 {
		value, names = value/1024, names[1:]
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + names[0]
}
