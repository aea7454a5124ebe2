package cmdline

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"highwater/internal/textfile"
)

const maxSecretBytes = 4096

// ReadSecret returns the one line in the file at path, which may be a pipe. A byte-order mark and
// the end of the line, which editors add unasked, are not part of it. No error quotes the content.
func ReadSecret(path string) (string, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return "", err
	}
	secret := strings.TrimRight(string(data), "\r\n")
	switch {
	case len(data) > maxSecretBytes:
		return "", fmt.Errorf("%s is longer than %d bytes; it must hold only the password", path, maxSecretBytes)
	case secret == "":
		return "", fmt.Errorf("%s is empty", path)
	case strings.ContainsAny(secret, "\r\n\x00") || !utf8.ValidString(secret):
		return "", fmt.Errorf("%s is not one line of UTF-8 text; it must hold only the password", path)
	}
	return secret, nil
}
