package nodecmd

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"highwater/internal/cmdline"
	"highwater/internal/textfile"
)

type configLine struct {
	number     int
	key, value string
}

func readConfigFile(path string) ([]configLine, error) {
	if path == "" {
		return nil, nil
	}
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	}
	lines, err := parseConfig(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return lines, nil
}

// foreignSyntax finds the quotes and comments of other formats, which would pass for part of a path or name.
var foreignSyntax = regexp.MustCompile(`^["'“‘]|(^|\s)[#;]`)

// parseConfig reads KEY=VALUE lines that end in LF or CRLF. A line that starts with # is a comment.
func parseConfig(r io.Reader) ([]configLine, error) {
	var lines []configLine
	seen := map[string]int{}
	scanner := bufio.NewScanner(r)
	number := 1
	for ; scanner.Scan(); number++ {
		text := strings.TrimSpace(scanner.Text())
		if strings.Contains(text, "\r") { // or a first comment would swallow the file
			return nil, cmdline.Usagef("line %d ends in a bare CR; save the file with LF or CRLF", number)
		}
		if text == "" || text[0] == '#' {
			continue
		}
		key, value, assigns := strings.Cut(text, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		// A setting, whose key has dots, may be an empty list. A flag always needs a value.
		if key == "" || !assigns || value == "" && !strings.Contains(key, ".") {
			return nil, cmdline.Usagef("line %d: %.60q is not KEY=VALUE", number, text)
		}
		if !utf8.ValidString(text) {
			return nil, cmdline.Usagef("line %d is not UTF-8; save the file in that encoding", number)
		}
		if foreignSyntax.MatchString(value) {
			return nil, cmdline.Usagef("line %d: the value of %.60q has quotes or a comment; write it bare, and a comment on a line of its own", number, key)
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
