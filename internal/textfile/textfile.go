// Package textfile reads the small files that people write, as any editor or shell saves them: in
// UTF-8 with or without a byte-order mark, or in UTF-16 with one.
package textfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxBytes leaves room for a bundle of all public certificate authorities.
const maxBytes = 1 << 20

// Read returns the text at path, which may be a pipe, in UTF-8 and without the mark. No error quotes it.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%s is too large, at more than %d bytes; is it the right file?", path, maxBytes)
	}
	return text, err
}
