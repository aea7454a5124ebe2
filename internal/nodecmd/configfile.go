package nodecmd

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"highwater/internal/cmdline"
)

type configLine struct {
	number     int
	key, value string
}

func readConfigFile(path string) ([]configLine, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	}
	defer file.Close()
	lines, err := parseConfig(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return lines, nil
}

// parseConfig reads KEY=VALUE lines as any editor saves them: UTF-8, or UTF-16 with its mark, and
// LF or CRLF. A line that starts with # is a comment.
func parseConfig(r io.Reader) ([]configLine, error) {
	var lines []configLine
	seen := map[string]int{}
	scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	number := 1
	for ; scanner.Scan(); number++ {
		text := strings.TrimSpace(scanner.Text())
		if text == "" || text[0] == '#' {
			continue
		}
		key, value, assigns := strings.Cut(text, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		// A setting, whose key has dots, may be an empty list. A flag always needs a value.
		if key == "" || !assigns || value == "" && !strings.Contains(key, ".") {
			return nil, cmdline.Usagef("line %d: %.60q is not KEY=VALUE", number, text)
		}
		if first, twice := seen[key]; twice {
			return nil, cmdline.Usagef("line %d: %.60q is already set on line %d; keep one of the two", number, key, first)
		}
		seen[key] = number
		lines = append(lines, configLine{number, key, value})
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return nil, cmdline.Usagef("line %d is too long to be KEY=VALUE", number)
	}
	return lines, scanner.Err()
}
