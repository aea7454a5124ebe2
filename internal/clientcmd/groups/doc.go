// Package groups inspects and changes consumer groups from outside: who is in them, how far behind
// they are, and where they resume.
package groups
