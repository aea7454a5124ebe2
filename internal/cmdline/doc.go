// Package cmdline gives both programs the same manners on top of urfave/cli: flags anywhere on the
// line, suggestions for mistyped names, shell completion, signals, and errors as exit codes.
package cmdline
