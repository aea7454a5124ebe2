// Package shell writes commands for people to paste into a shell.
package shell

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// zsh expands a word that begins with =.
var plainWord = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)

// Word quotes a word for a POSIX shell, if it needs that. Characters that do not print are escaped
// within $'...', so the result is one line that shows all that it holds.
//
// No argument can hold a NUL. A shell would end the word there, and so name something else. It is
// therefore written as the four characters \x00.
func Word(word string) string {
	word = strings.ReplaceAll(word, "\x00", `\x00`)
	switch {
	case plainWord.MatchString(word):
		return word
	case !strings.ContainsFunc(word, hidden):
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	quoted := []byte("$'")
	for word != "" {
		r, size := utf8.DecodeRuneInString(word)
		if hidden(r) || r == '\'' || r == '\\' {
			for _, b := range []byte(word[:size]) {
				quoted = fmt.Appendf(quoted, `\%03o`, b) // unlike hex, it cannot run on into a digit
			}
		} else {
			quoted = append(quoted, word[:size]...)
		}
		word = word[size:]
	}
	return string(quoted) + "'"
}

func hidden(r rune) bool {
	return r == utf8.RuneError || !unicode.IsPrint(r) || unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// Line quotes each word of a command.
func Line(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Word(word)
	}
	return strings.Join(quoted, " ")
}

// WithFlags adds flags to a Line of a program, one or two words of a command, and arguments. They
// go last, or before the -- that shields a first argument.
func WithFlags(line string, flags ...string) string {
	if line == "" || len(flags) == 0 {
		return line
	}
	// Only plain words can precede that --, so one inside quotes is not taken for it.
	if head, tail, found := strings.Cut(line, " -- "); found && !strings.Contains(head, "'") {
		return head + " " + Line(flags...) + " -- " + tail
	}
	return line + " " + Line(flags...)
}
